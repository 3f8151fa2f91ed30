use fastrand::Rng;
use regtune_core::hardware::arch::Arch;
use regtune_core::hardware::occupancy::{self, Block, Limiter, advice, resident_blocks};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

const CASES: usize = 1_000_000;

fn random_block(rng: &mut Rng, arch: Arch) -> Block {
    let limits = arch.limits().unwrap();
    // Small values matter most, and limits are met at multiples of a unit.
    let mut amount = |most: u32, unit: u32| {
        let most = if rng.bool() { most } else { most >> rng.u32(0..6) };
        let value = rng.u32(0..=most);
        if rng.bool() { value } else { value / unit * unit }
    };
    Block {
        threads: amount(1056, 32).max(1),
        registers: amount(limits.max_registers_per_thread, 8),
        shared_bytes: amount(limits.shared_per_sm() + 2048, 1024),
        barriers: amount(16, 1),
        carveout_percent: rng.bool().then(|| rng.u32(0..=100)),
    }
}

/// NVIDIA's header, compiled into a program.
struct Oracle(PathBuf);

/// Resident blocks, then the blocks that each of `LIMITERS` allows.
type Answer = [i32; 6];
const LIMITERS: [Limiter; 5] =
    [Limiter::Registers, Limiter::SharedMemory, Limiter::Warps, Limiter::Blocks, Limiter::Barriers];

impl Oracle {
    fn build() -> Self {
        let toolkit = std::env::var("CUDA_HOME").expect("run the tests through make, which sets CUDA_HOME");
        let program = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("occupancy_oracle");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/core/occupancy_oracle.cpp");
        let mut compiler = Command::new("g++");
        assert!(
            compiler
                .args(["-O1", source, &format!("-I{toolkit}/include"), "-o"])
                .arg(&program)
                .status()
                .unwrap()
                .success()
        );
        Self(program)
    }

    /// None where the header does not know the architecture.
    fn ask(&self, arch: Arch, blocks: &[Block]) -> Vec<Option<Answer>> {
        let limits = arch.limits().unwrap();
        let device = [
            arch.major(),
            arch.minor(),
            limits.max_warps_per_sm,
            limits.registers_per_sm,
            limits.max_registers_per_block,
            limits.shared_per_sm(),
            limits.max_shared_per_block(),
            limits.reserved_shared_per_block,
        ];
        let device: Vec<u8> = device.into_iter().flat_map(u32::to_ne_bytes).collect();
        let mut questions = Vec::new();
        for &Block { threads, registers, shared_bytes, barriers, carveout_percent } in blocks {
            let default_carveout = (-1_i32).cast_unsigned();
            let fields =
                [threads, registers, shared_bytes, barriers, carveout_percent.unwrap_or(default_carveout)];
            questions.extend_from_slice(&device);
            questions.extend_from_slice(fields.map(u32::to_ne_bytes).as_flattened());
        }
        let input = self.0.with_extension("in");
        fs::write(&input, questions).unwrap();
        let output = Command::new(&self.0).stdin(File::open(input).unwrap()).output().unwrap().stdout;
        let words: Vec<i32> = output.as_chunks().0.iter().map(|word| i32::from_ne_bytes(*word)).collect();
        assert_eq!(words.len(), blocks.len() * 7);
        words
            .as_chunks()
            .0
            .iter()
            .map(|&[known, ref answer @ ..]: &[i32; 7]| (known == 1).then_some(*answer))
            .collect()
    }
}

#[test]
fn occupancy_equals_nvidias_header_on_a_million_cases() {
    let oracle = Oracle::build();
    let probe = Block { threads: 32, barriers: 1, ..Block::default() };
    let covered: Vec<Arch> = Arch::known().filter(|&arch| oracle.ask(arch, &[probe])[0].is_some()).collect();
    assert!(covered.contains(&Arch::new(3, 0)) && covered.contains(&Arch::new(9, 0)), "{covered:?}");

    let mut rng = Rng::with_seed(1);
    for &arch in &covered {
        let limits = arch.limits().unwrap();
        // CUDA 13.0 gives 10.3 twice the barriers that 13.5 does. The table follows the later one.
        let outdated = arch == Arch::new(10, 3) && oracle.ask(arch, &[probe])[0].unwrap()[5] == 64;
        let mut blocks: Vec<Block> =
            (0..CASES.div_ceil(covered.len())).map(|_| random_block(&mut rng, arch)).collect();
        blocks.iter_mut().filter(|_| outdated).for_each(|block| block.barriers = 0);

        for (block, expected) in blocks.iter().zip(oracle.ask(arch, &blocks)) {
            let mut ours = [i32::MAX; 6];
            ours[0] = resident_blocks(limits, block) as i32;
            for (limiter, blocks) in occupancy::blocks_allowed(limits, block) {
                ours[1 + LIMITERS.iter().position(|&known| known == limiter).unwrap()] = blocks as i32;
            }
            assert_eq!(Some(ours), expected, "{arch} {block:?}");
        }
    }
}

#[test]
fn advice_is_exact_to_the_last_register_and_byte() {
    let mut rng = Rng::with_seed(2);
    for arch in Arch::known().flat_map(|arch| [arch; 100]) {
        let (limits, block) = (arch.limits().unwrap(), random_block(&mut rng, arch));
        let blocks = resident_blocks(limits, &block);
        let check = |room: advice::Headroom, used: u32, least: u32, blocks_with: &dyn Fn(u32) -> u32| {
            let exact_shed = match room.to_shed {
                Some(shed) => blocks_with(used - shed) > blocks && blocks_with(used - shed + 1) <= blocks,
                None => blocks_with(least) <= blocks,
            };
            let exact_free = match room.free {
                Some(free) => blocks_with(used + free) >= blocks && blocks_with(used + free + 1) < blocks,
                None => blocks == 0,
            };
            assert!(exact_shed && exact_free, "{arch} {block:?} {used} {room:?}");
        };
        let with_registers = |registers| resident_blocks(limits, &Block { registers, ..block });
        let with_shared = |shared_bytes| resident_blocks(limits, &Block { shared_bytes, ..block });
        if block.registers > 0 {
            check(advice::register_headroom(limits, &block), block.registers, 1, &with_registers);
        }
        check(advice::shared_headroom(limits, &block), block.shared_bytes, 0, &with_shared);
        assert_eq!(advice::obstacles(limits, &block).is_empty(), blocks > 0);
    }
}

#[test]
fn absurd_blocks_cannot_launch_and_do_not_overflow() {
    let sane = Block { threads: 32, registers: 8, ..Block::default() };
    let huge = u32::MAX;
    for arch in Arch::known() {
        for block in [
            Block {
                threads: huge,
                registers: huge,
                shared_bytes: huge,
                barriers: huge,
                carveout_percent: Some(huge),
            },
            Block { threads: 0, ..sane },
            Block { registers: huge, ..sane },
            Block { shared_bytes: huge, ..sane },
        ] {
            assert_eq!(
                occupancy::occupancy(arch.limits().unwrap(), &block).warps_per_sm,
                0,
                "{arch} {block:?}"
            );
        }
    }
}
