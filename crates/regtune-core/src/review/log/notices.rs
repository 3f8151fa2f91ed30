//! Explains the warnings, errors and remarks of ptxas and nvlink.

use super::messages::{group, patterns};
use crate::review::listing::{Finding, Rule};

patterns! {
    OPTION_APPLIES = r"Overriding maximum register limit # for '(.+)' with (#) of maxrregcount";
    OPTION_OVERRIDDEN = r"Overriding global maxrregcount (#) with entry-specific value (#) (computed|of)";
    CAP_RAISED = r"For entry (.+) adjusting per thread register count of (#) to lower bound of (#)";
    BOUND_IGNORED = r"Value of (threads per SM|minnctapersm) for entry (.+) is out of range";
    UNKNOWN_STACK = r"Stack size for entry function '(.+)' cannot be statically determined";
    CALLEE = r"entry function '(.+)' with max regcount of (#) calls function '(.+)' with regcount of (#)";
}

pub enum Notice<'a> {
    /// ptxas says these before it compiles the kernel.
    Cap {
        kernel: &'a str,
        registers: u32,
    },
    About {
        kernel: &'a str,
        finding: Finding,
    },
    UnknownStack {
        kernel: &'a str,
    },
    General(Finding),
}

pub fn read<'a>(level: &str, text: &'a str) -> Option<Notice<'a>> {
    if let Some(found) = OPTION_APPLIES.captures(text) {
        return Some(Notice::Cap { kernel: group(&found, 1), registers: found[2].parse().ok()? });
    }
    if let Some(found) = OPTION_OVERRIDDEN.captures(text) {
        let (asked, used) = (&found[1], &found[2]);
        let winner = if &found[3] == "of" { "__maxnreg__ takes" } else { "__launch_bounds__ take" };
        let message = format!(
            "-maxrregcount={asked} does not apply to a kernel whose {winner} precedence, for a cap of {used}."
        );
        return Some(Notice::General(Finding::new(Rule::CapOverridden, message)));
    }
    if level == "info" {
        return None;
    }
    if let Some(found) = CALLEE.captures(text) {
        let (cap, registers) = (found[2].parse().unwrap_or(u32::MAX), found[4].parse().unwrap_or(u32::MAX));
        return Some(Notice::General(Finding::callee_exceeds_cap(&found[1], cap, &found[3], registers)));
    }
    Some(if level != "warning" {
        Notice::General(Finding::new(Rule::BuildFailed, format!("the build failed: {text}")))
    } else if let Some(found) = CAP_RAISED.captures(text) {
        let finding = Finding::cap_raised(found[2].parse().ok()?, found[3].parse().ok()?);
        Notice::About { kernel: group(&found, 1), finding }
    } else if let Some(found) = BOUND_IGNORED.captures(text) {
        let excess = if &found[1] == "minnctapersm" { "blocks" } else { "threads" };
        let finding = Finding::bounds_ignored(&format!("it asks for more {excess} than an SM holds"));
        Notice::About { kernel: group(&found, 2), finding }
    } else if let Some(found) = UNKNOWN_STACK.captures(text) {
        Notice::UnknownStack { kernel: group(&found, 1) }
    } else {
        Notice::General(Finding::new(Rule::CompilerWarning, text))
    })
}
