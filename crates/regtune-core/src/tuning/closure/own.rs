//! A project's own launcher: `template <class F> __global__ void for_each(int n, F f)`.

use crate::code::source::{LaunchSite, Parameter, SourceFile};
use crate::tuning::write::conditions::attributes;
use crate::tuning::write::head::LIMIT_ATTRIBUTES;
use crate::tuning::{Kernel, KernelSource};

pub struct OwnLauncher {
    pub source: KernelSource,
    /// The place of the closure among the kernel's parameters.
    pub parameter: usize,
    /// The template parameter that is its type.
    pub type_name: String,
}

impl OwnLauncher {
    /// The place of the closure's parameter and its type's name. None for a kernel that does work of its
    /// own, such as a reduction that is given an operator: that is tuned as any other template.
    pub fn closure_parameter(
        KernelSource { file, definition, .. }: &KernelSource,
    ) -> Option<(usize, String)> {
        let has_pointers =
            file.words(definition.parameter_list.clone()).any(|word| matches!(word, "*" | "["));
        if has_pointers || file.words(definition.body.clone()).any(|word| word == "__shared__") {
            return None;
        }
        let types = file.template_parameters(definition)?;
        let type_of = |own: &Parameter| {
            let is_generic =
                |word: &&str| types.iter().any(|own| own.is_type && file.word(own.name) == *word);
            file.words(own.declaration.clone()).find(is_generic)
        };
        let is_called = |own: &Parameter| {
            definition.body.clone().any(|at| file.word(at) == file.word(own.name) && file.word(at + 1) == "(")
        };
        let parameters = file.parameters(definition).into_iter().enumerate();
        let mut generic = Vec::from_iter(
            parameters.filter_map(|(index, own)| Some((index, type_of(own.as_ref()?)?, own?))),
        );
        if generic.len() > 1 {
            generic.retain(|(.., own)| is_called(own));
        }
        let [(index, type_name, _)] = &generic[..] else { return None };
        Some((*index, (*type_name).into()))
    }

    /// The closure's type at one of its launches, and its instance for that type.
    pub fn instance_at(&self, file: &SourceFile, site: &LaunchSite) -> Option<(String, String)> {
        let argument = site.arguments.get(self.parameter).filter(|own| own.len() == 1)?;
        let (closure, kernel) =
            (format!("decltype({})", file.word(argument.start)), file.text(site.kernel.clone()));
        let parameters = self.source.file.template_parameters(&self.source.definition)?.len();
        let instance = match file.template_arguments(site).len() {
            written if written == parameters => kernel.into(),
            0 if parameters == 1 => format!("{kernel}<typename std::decay<{closure}>::type>"),
            _ => return None,
        };
        Some((closure, instance))
    }

    /// Whether an earlier patch has made its bounds depend on the closure.
    pub fn asks_closure_for_bounds(&self) -> bool {
        self.source.file.words(self.source.definition.head.clone()).any(|word| word == "bounds_for")
    }

    pub(super) fn bounds_obstacle(&self, kernel: &Kernel) -> Option<String> {
        if self.asks_closure_for_bounds() {
            return None;
        }
        let on_declarations = self
            .source
            .heads()
            .skip(1)
            .any(|(file, head)| !attributes(file, &head, &LIMIT_ATTRIBUTES).is_empty());
        let has_other_limit = kernel.rules.hidden.limit || kernel.entry().bounds.max_registers.is_some();
        let is_ambiguous =
            attributes(&self.source.file, &self.source.definition.head, &LIMIT_ATTRIBUTES).len() > 1;
        (on_declarations || has_other_limit || is_ambiguous)
            .then(|| "its launcher may have a register limit that a patch cannot replace".into())
    }
}
