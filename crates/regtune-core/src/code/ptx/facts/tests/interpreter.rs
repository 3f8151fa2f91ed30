//! Runs the random kernels one thread at a time. It shares no code with what it checks.

use std::collections::HashMap;

/// Buffer N has the addresses from N times this, and its pointer is in their middle.
pub const BUFFER_BYTES: u64 = 1 << 40;

pub struct Launch {
    pub blocks: u64,
    pub threads: u64,
    pub n: i32,
}

#[derive(Default)]
pub struct Run {
    pub stores: Vec<Store>,
    pub reads: Vec<Read>,
    /// The instructions that ran.
    pub path: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub struct Store {
    /// Its global index.
    pub thread: u64,
    pub at: usize,
    pub address: u64,
    pub value: u32,
}

pub struct Read {
    pub at: usize,
    pub register: String,
    pub value: u64,
}

fn pointer(buffer: u64) -> u64 {
    buffer * BUFFER_BYTES + BUFFER_BYTES / 2
}

pub fn run(text: &str, launch: &Launch) -> Run {
    let (mut code, mut labels) = (Vec::new(), HashMap::new());
    for line in text.lines().skip(1) {
        match line.strip_suffix(':') {
            Some(label) => _ = labels.insert(label, code.len()),
            None => {
                code.push(line.split([' ', ',', ';', '[', ']']).filter(|word| !word.is_empty()).collect())
            }
        }
    }
    let mut run = Run::default();
    for thread in 0..launch.blocks * launch.threads {
        let registers = HashMap::from([
            ("%tid.x", thread % launch.threads),
            ("%ctaid.x", thread / launch.threads),
            ("%ntid.x", launch.threads),
            ("%nctaid.x", launch.blocks),
            ("p0", pointer(0)),
            ("p1", pointer(1)),
            ("p2", pointer(2)),
            ("p3", launch.n as u32 as u64),
        ]);
        run.thread(thread, &code, &labels, registers);
    }
    run
}

impl Run {
    fn thread<'a>(
        &mut self,
        thread: u64,
        code: &[Vec<&'a str>],
        labels: &HashMap<&str, usize>,
        mut registers: HashMap<&'a str, u64>,
    ) {
        let mut next = 0;
        loop {
            let (at, mut words) = (next, &code[next][..]);
            self.path.push(at);
            next += 1;
            if let Some(guard) = words[0].strip_prefix('@') {
                if (registers[guard.trim_start_matches('!')] == 1) == guard.starts_with('!') {
                    continue;
                }
                words = &words[1..];
            }
            let mut read = |word: &&str| match word.parse::<i64>() {
                Ok(number) => number as u64,
                Err(_) => {
                    let value = registers.get(word).copied().unwrap_or(0);
                    self.reads.push(Read { at, register: word.to_string(), value });
                    value
                }
            };
            match words[0] {
                "ret" => return,
                "bra" | "bra.uni" => next = labels[words[1]],
                "st.global.u32" => {
                    let (address, value) = (read(&words[1]), read(&words[2]) as u32);
                    self.stores.push(Store { thread, at, address, value });
                }
                opcode => {
                    let operands: Vec<u64> = words[2..].iter().map(read).collect();
                    registers.insert(words[1], compute(opcode, &operands));
                }
            }
        }
    }
}

fn compute(opcode: &str, operands: &[u64]) -> u64 {
    let [a, b, c] = [0, 1, 2].map(|index| operands.get(index).copied().unwrap_or(0));
    let (x, y) = (a as u32, b as u32);
    if let Some(comparison) = opcode.strip_prefix("setp.") {
        let order = if comparison.ends_with("s32") { (x as i32).cmp(&(y as i32)) } else { x.cmp(&y) };
        return u64::from(match &comparison[..2] {
            "lt" => order.is_lt(),
            "le" => order.is_le(),
            "gt" => order.is_gt(),
            "ge" => order.is_ge(),
            _ => order.is_ne(),
        });
    }
    match opcode {
        "ld.param.u64" | "ld.param.u32" | "cvta.to.global.u64" => a,
        // Each buffer starts with a pointer to the next.
        "ld.global.u64" => pointer((a / BUFFER_BYTES + 1) % 3),
        "mov.u32" | "cvt.u64.u32" => x.into(),
        "add.s32" => x.wrapping_add(y).into(),
        "sub.s32" => x.wrapping_sub(y).into(),
        "mul.lo.s32" => x.wrapping_mul(y).into(),
        "mad.lo.s32" => x.wrapping_mul(y).wrapping_add(c as u32).into(),
        "and.b32" | "and.pred" => (x & y).into(),
        "or.pred" => (x | y).into(),
        "xor.b32" => (x ^ y).into(),
        "min.s32" => ((x as i32).min(y as i32) as u32).into(),
        "max.s32" => ((x as i32).max(y as i32) as u32).into(),
        "max.u32" => x.max(y).into(),
        "mul.wide.s32" => (i64::from(x as i32) * i64::from(y as i32)) as u64,
        "mul.wide.u32" => u64::from(x) * u64::from(y),
        "add.s64" => a.wrapping_add(b),
        "shr.u64" => a >> b,
        "shl.b64" => a << b,
        "selp.b64" => [b, a][c as usize],
        _ => panic!("the interpreter has no {opcode}"),
    }
}
