//! The rules. Each says nothing unless the code leaves no doubt.

mod access;
mod bounds;
mod calls;
mod division;
mod doubles;
mod local;
mod read_only;
mod restructuring;
mod setmaxnreg;
mod spill;
mod unrolling;

use super::located::LocatedCode;
use super::{Effect, Figures, Finding, Launch, Place, Rule, Site, Subject};
use crate::code::cubin::{self, Cubin};
use crate::code::ptx::facts::{Body, Facts};
use crate::code::ptx::{self, Edits};
use crate::code::ptxas_options::DEBUG;
use crate::code::sass;
use crate::review::listing::{self, Intent, Origin, Severity};
use crate::tuning::{Plan, Settings};
use regex::Regex;
use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

/// The pattern of a site that has nothing narrower to underline.
const WHOLE_LINE: &str = "";

/// Those on the user's lines first, the most serious first, and then in the order of the source.
pub(super) fn findings(subject: &Subject, located: &LocatedCode, row: &listing::Kernel) -> Vec<Finding> {
    let context = Context::new(subject, located, row);
    if DEBUG.is_in(subject.ptxas_options) {
        let finding = Finding::new(Rule::DebugBuild, Severity::Warning, "this is a debug build", [context.head()])
            .cause("-G turns off optimisation, so registers and stack say nothing about a release. No other rule ran.")
            .fix("build with -lineinfo instead of -G.");
        return vec![finding];
    }
    let rules = [
        bounds::findings,
        setmaxnreg::findings,
        spill::findings,
        local::findings,
        doubles::findings,
        division::findings,
        calls::findings,
        unrolling::findings,
        read_only::findings,
        access::findings,
        restructuring::findings,
    ];
    let mut findings: Vec<Finding> = rules.iter().flat_map(|rule| rule(&context)).collect();
    findings.sort_by_key(|finding| {
        let place = finding.site.place.clone();
        (context.is_in_library(place.as_ref()), std::cmp::Reverse(finding.severity), place)
    });
    findings
}

struct Context<'a> {
    subject: &'a Subject<'a>,
    located: &'a LocatedCode<'a>,
    /// With its occupancy.
    row: &'a listing::Kernel,
    /// None without PTX.
    facts: Option<Facts<'a>>,
    machine_code: HashMap<Option<&'a Place>, Vec<&'a sass::Instruction>>,
    as_is: OnceCell<Option<Figures>>,
}

impl<'a> Context<'a> {
    fn new(subject: &'a Subject<'a>, located: &'a LocatedCode<'a>, row: &'a listing::Kernel) -> Self {
        let facts = subject.ptx.and_then(|(module, _)| Some(Facts::of(module, module.function(&row.name)?)));
        let mut machine_code: HashMap<_, Vec<_>> = HashMap::new();
        for (at, instruction) in located.code.instructions.iter().enumerate() {
            machine_code.entry(located.place(at)).or_default().push(instruction);
        }
        Self { subject, located, row, facts, machine_code, as_is: OnceCell::new() }
    }

    fn module(&self) -> Option<&'a ptx::Module> {
        self.subject.ptx.map(|(module, _)| module)
    }

    /// The kernel's own.
    fn body(&self) -> Option<&Body<'a>> {
        self.facts.as_ref().map(|facts| &facts.bodies[0])
    }

    /// Without the compiler's helpers, whose code the user cannot change.
    fn user_bodies(&self) -> impl Iterator<Item = &Body<'a>> {
        self.facts.iter().flat_map(|facts| &facts.bodies).filter(|body| !sass::is_helper(&body.function.name))
    }

    fn place(&self, instruction: &ptx::Instruction) -> Option<&'a Place> {
        self.subject.ptx?.1.place(instruction)
    }

    fn is_in_library(&self, place: Option<&Place>) -> bool {
        place.is_some_and(|own| self.subject.library.holds(own))
    }

    /// Whether the line of a PTX instruction has such machine code. ptxas removes and merges a lot.
    fn became(&self, instruction: &ptx::Instruction, wanted: impl Fn(&sass::Instruction) -> bool) -> bool {
        match self.place(instruction).filter(|_| self.located.lines.is_some()) {
            Some(place) => self.machine_code.get(&Some(place)).into_iter().flatten().any(|own| wanted(own)),
            None => self.located.code.instructions.iter().any(wanted),
        }
    }

    /// Underlines the first match of `pattern`, or else the whole line.
    fn site(&self, place: Option<&Place>, pattern: &str) -> Site {
        let text = place.and_then(|place| self.subject.sources.text(place));
        let highlight = text.map(|text| {
            let code = text.split("//").next().unwrap_or_default().trim_end();
            let found = Some(pattern)
                .filter(|&own| own != WHOLE_LINE)
                .and_then(|own| Regex::new(own).ok()?.find(code));
            found.map_or(code.len() - code.trim_start().len()..code.len(), |found| found.range())
        });
        Site { place: place.cloned(), text: text.map(String::from), highlight, label: None }
    }

    /// A site for each distinct line of these instructions, in their order, the user's first.
    fn sites<'i>(
        &self,
        instructions: impl IntoIterator<Item = &'i ptx::Instruction<'i>>,
        pattern: &str,
    ) -> Vec<Site> {
        let mut seen = HashSet::new();
        let places = instructions.into_iter().map(|instruction| self.place(instruction));
        let mut places = Vec::from_iter(places.filter(|&place| seen.insert(place)));
        places.sort_by_key(|&place| self.is_in_library(place));
        places.into_iter().map(|place| self.site(place, pattern)).collect()
    }

    /// Where the kernel is defined, or the user's code that a library's kernel runs.
    fn head(&self) -> Site {
        let place = self.located.callable.or_else(|| self.located.lines?.start());
        self.site(place, r"__(?:launch_bounds|maxnreg)__\s*\([^()]*\)")
    }

    fn effect_of_edits(&self, change: &str, edit: impl FnOnce(&mut Edits)) -> Option<Effect> {
        let mut edits = Edits::of(self.module().filter(|_| self.subject.compile.is_some())?);
        edit(&mut edits);
        self.effect(change, &edits.apply(), self.subject.ptxas_options)
    }

    /// Whether its warps trade registers with `setmaxnreg`. Another limit could then deadlock it.
    fn sets_own_registers(&self) -> bool {
        self.located.code.instructions.iter().any(|own| own.name() == setmaxnreg::OPCODE)
            || self
                .body()
                .zip(self.module())
                .is_some_and(|(body, module)| module.sets_own_registers(body.function))
    }

    fn effect_of_settings(&self, change: &str, settings: &Settings) -> Option<Effect> {
        let module =
            self.module().filter(|_| self.subject.compile.is_some() && !self.sets_own_registers())?;
        let entry = self.body()?.function;
        let (ptx, options) = Plan::in_ptx(settings).assembly(module, entry, self.subject.ptxas_options);
        self.effect(change, &ptx, &options)
    }

    /// If another ptxas built the kernel, the local one compiles both sides.
    fn effect(&self, change: &str, ptx: &str, options: &[String]) -> Option<Effect> {
        let as_is = || match self.subject.is_reproducible {
            true => super::figures(self.row, self.subject.kernel.code_bytes),
            false => self.compile(self.module()?.text(), self.subject.ptxas_options),
        };
        let before = (*self.as_is.get_or_init(as_is))?;
        Some(Effect { change: change.into(), before, after: self.compile(ptx, options)? })
    }

    fn compile(&self, ptx: &str, options: &[String]) -> Option<Figures> {
        let bytes = self.subject.compile?(ptx, options)?;
        let rows = Intent::default().rows(&Cubin::parse(&bytes).ok()?, self.subject.arch, Origin::Compiled);
        let row = rows.iter().find(|row| row.name == self.row.name)?;
        let launch = Launch { block: Some([self.row.threads?, 1, 1].into()), ..self.subject.launch };
        super::figures(&super::assessed(row, &launch), cubin::machine_code(&bytes, &row.name).ok()?.len())
    }
}

/// What costs on every pass through a loop is a warning.
fn severity_at(loop_depth: u32) -> Severity {
    if loop_depth > 0 { Severity::Warning } else { Severity::Note }
}
