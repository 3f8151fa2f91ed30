//! The options of ptxas that regtune looks for among those that a build recorded.

/// An option of ptxas, in its short and long spellings.
pub struct PtxasOption {
    names: [&'static str; 2],
    takes_value: bool,
}

pub const MAX_REGISTERS: PtxasOption =
    PtxasOption { names: ["-maxrregcount", "--maxrregcount"], takes_value: true };
pub const COMPILE_ONLY: PtxasOption = PtxasOption { names: ["-c", "--compile-only"], takes_value: false };
pub const DEBUG: PtxasOption = PtxasOption { names: ["-g", "--device-debug"], takes_value: false };
pub const OPTIMISATION: PtxasOption = PtxasOption { names: ["-O", "--opt-level"], takes_value: true };
pub const USAGE_LEVEL: PtxasOption =
    PtxasOption { names: ["-regUsageLevel", "--register-usage-level"], takes_value: true };
pub const OVERRIDE_DIRECTIVES: PtxasOption =
    PtxasOption { names: ["-override-directive-values", "--override-directive-values"], takes_value: false };

const CONTRACTION: PtxasOption = PtxasOption { names: ["-fmad", "--fmad"], takes_value: true };

/// Of the whole command line that a cubin notes, the options that shape its code.
pub fn shaping_code(mut noted: Vec<String>) -> Vec<String> {
    let options = [MAX_REGISTERS, DEBUG, OPTIMISATION, USAGE_LEVEL, OVERRIDE_DIRECTIVES, CONTRACTION];
    options.iter().filter_map(|option| option.take_from(&mut noted)).collect()
}

/// Drops the options that name a path. A binary can record any options, and without these ptxas
/// can write only in the scratch folder where it runs.
pub fn without_paths(options: Vec<String>) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for word in options {
        if !word.contains('/') {
            kept.push(word);
        } else if !word.starts_with('-') {
            kept.pop_if(|name| name.starts_with('-') && !name.contains('='));
        }
    }
    kept
}

impl PtxasOption {
    pub fn is_in(&self, options: &[String]) -> bool {
        self.take_from(&mut options.to_vec()).is_some()
    }

    /// Removes every use of the option, and returns the last as it was written.
    pub fn take_from(&self, options: &mut Vec<String>) -> Option<String> {
        let mut last = None;
        let attached_value = |word: &str, name: &str| {
            word.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(|c: char| c == '=' || c.is_ascii_digit()))
        };
        while let Some(at) = options
            .iter()
            .position(|word| self.names.iter().any(|name| word == name || attached_value(word, name)))
        {
            let has_separate_value = self.takes_value && self.names.contains(&options[at].as_str());
            let end = options.len().min(at + 1 + usize::from(has_separate_value));
            last = Some(options.drain(at..end).collect::<Vec<_>>().join("="));
        }
        last
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_that_name_a_path_are_dropped_with_their_value() {
        let words = "-O3 -o /etc/x --fmad false --options-file=../y -dlcm=cg".split(' ').map(String::from);
        assert_eq!(super::without_paths(words.collect()), ["-O3", "--fmad", "false", "-dlcm=cg"]);
    }
}
