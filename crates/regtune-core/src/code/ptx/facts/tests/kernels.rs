//! Random kernels `k(a, b, c, n)`, with right and nearly right ways to index and to check bounds.

use fastrand::Rng;

const HEAD: &str = "\
.version 9.0 .target sm_90 .entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u32 p3) {
ld.param.u64 %a, [p0];
ld.param.u64 %b, [p1];
ld.param.u64 %c, [p2];
ld.param.u32 %n, [p3];
mov.u32 %thread, %tid.x;
mov.u32 %size, %ntid.x;
mov.u32 %block, %ctaid.x;
mul.lo.s32 %start, %block, %size;
add.s32 %i, %start, %thread;
";

struct Writer {
    random: Rng,
    text: String,
    /// 32-bit registers that may be read.
    numbers: Vec<String>,
    count: usize,
}

pub fn random(seed: u64) -> String {
    let numbers = ["%i", "%i", "%n"].map(String::from).into();
    let mut writer = Writer { random: Rng::with_seed(seed), text: HEAD.into(), numbers, count: 0 };
    for _ in 0..writer.random.usize(..3) {
        writer.bounds_check();
    }
    for _ in 0..writer.random.usize(1..6) {
        writer.statement();
    }
    writer.store();
    writer.text + "END:\nret;\n}\n"
}

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn number(&mut self) -> String {
        match self.random.usize(..24) {
            0 => self.pick(&["%thread", "%size", "%block", "%start"]).into(),
            1..6 => self.random.i32(-1..6).to_string(),
            _ => self.numbers[self.random.usize(..self.numbers.len())].clone(),
        }
    }

    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    /// Writes an instruction with a new register for its result.
    fn make(&mut self, opcode: &str, operands: &[&str]) -> String {
        self.count += 1;
        let result = format!("%r{}", self.count);
        self.line(format!("{opcode} {result}, {};", operands.join(", ")));
        result
    }

    fn comparison(&mut self, left: &str, right: &str) -> String {
        let opcode =
            format!("setp.{}.{}", self.pick(&["lt", "le", "gt", "ge", "ne"]), self.pick(&["s32", "u32"]));
        let operands = if self.random.bool() { [left, right] } else { [right, left] };
        self.make(&opcode, &operands)
    }

    fn bounds_check(&mut self) {
        let [added, taken] = [(); 2].map(|()| self.pick(&["0", "0", "1", "-1", "-4", "3"]));
        let bound = self.pick(&["%n", "%n", "9"]);
        let (mut index, bound) =
            (self.make("add.s32", &["%i", added]), self.make("add.s32", &[bound, taken]));
        if self.random.usize(..4) == 0 {
            let opcode = self.pick(&["max.s32", "max.u32", "min.s32"]);
            index = self.make(opcode, &[&index, "2"]);
        }
        let mut leaves = self.comparison(&index, &bound);
        if self.random.usize(..4) == 0 {
            let (opcode, other) = (self.pick(&["or.pred", "and.pred"]), self.comparison("%n", "5"));
            leaves = self.make(opcode, &[&leaves, &other]);
        }
        let (sense, label) = (self.pick(&["", "!"]), self.count);
        let exit = match self.random.usize(..3) {
            0 => format!("@{sense}{leaves} ret;"),
            1 => format!("@{sense}{leaves} bra L{label};\nbra.uni END;\nL{label}:"),
            _ => format!("@{sense}{leaves} bra END;"),
        };
        self.line(exit);
    }

    fn statement(&mut self) {
        let [first, second] = [self.number(), self.number()];
        let made = match self.random.usize(..12) {
            0 => return self.store(),
            1 => return self.bounds_check(),
            2 | 3 => self.repetition(),
            4 => {
                let total = self.make("mul.lo.s32", &["%nctaid.x", "%size"]);
                self.make("add.s32", &[&total, &first])
            }
            // The two parts of the index, scaled apart, and not always alike.
            5 => {
                let other = if self.random.bool() { &first } else { &second };
                let scaled = self.make("mul.lo.s32", &["%start", &first]);
                self.make("mad.lo.s32", &["%thread", other, &scaled])
            }
            6 => {
                let (chosen, kept) = (self.comparison(&first, &second), self.make("mov.u32", &["1"]));
                self.line(format!("@{chosen} mov.u32 {kept}, {first};"));
                kept
            }
            _ => {
                let opcodes =
                    ["add.s32", "sub.s32", "mul.lo.s32", "and.b32", "xor.b32", "min.s32", "max.u32"];
                let opcode = self.pick(&opcodes);
                self.make(opcode, &[&first, &second])
            }
        };
        self.numbers.push(made);
    }

    /// A loop of three passes. It may pair a value from the last pass with one from this.
    fn repetition(&mut self) -> String {
        let [counter, sum] = ["0", "0"].map(|start| self.make("mov.u32", &[start]));
        let (label, is_late) = (self.count, self.random.bool());
        self.line(format!("L{label}:"));
        let factor = self.make("xor.b32", &[&counter, "5"]);
        let part = format!("mul.lo.s32 %part{label}, %thread, {factor};\n");
        let (before, after) = if is_late { ("", &*part) } else { (&*part, "") };
        self.text += before;
        let term = self.make("mad.lo.s32", &["%start", &factor, &format!("%part{label}")]);
        self.line(format!("{after}add.s32 {sum}, {sum}, {term};\nadd.s32 {counter}, {counter}, 1;"));
        let again = self.make("setp.lt.s32", &[&counter, "3"]);
        self.line(format!("@{again} bra L{label};"));
        sum
    }

    fn pointer(&mut self) -> String {
        let [first, second] = [(); 2].map(|()| self.pick(&["%a", "%b", "%c"]));
        let pointer = match self.random.usize(..8) {
            0 => {
                let chosen = self.comparison("%i", "2");
                self.make("selp.b64", &[first, second, &chosen])
            }
            1 => {
                let shifted = self.make("shr.u64", &[first, "4"]);
                self.make("shl.b64", &[&shifted, "4"])
            }
            2 => self.make("ld.global.u64", &[&format!("[{first}]")]),
            _ => first.into(),
        };
        self.make("cvta.to.global.u64", &[&pointer])
    }

    fn store(&mut self) {
        let (pointer, index, value) = (self.pointer(), self.number(), self.number());
        let offset = if self.random.usize(..4) == 0 {
            // Widening the parts one by one is right only if neither wraps around.
            let added = self.pick(&["0", "2", "-1"]);
            let thread = self.make("add.s32", &["%thread", added]);
            let [thread, start] = [&*thread, "%start"].map(|part| self.make("cvt.u64.u32", &[part]));
            self.make("add.s64", &[&thread, &start])
        } else {
            let opcode = self.pick(&["mul.wide.s32", "mul.wide.u32"]);
            self.make(opcode, &[&index, "4"])
        };
        let address = self.make("add.s64", &[&pointer, &offset]);
        self.line(format!("st.global.u32 [{address}], {value};"));
    }
}
