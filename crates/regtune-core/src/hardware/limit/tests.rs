use super::*;

/// Round figures: in 100 µs it moves 100 MB, and each unit but the double one does a million instructions.
const PEAKS: Peaks = Peaks {
    format_version: PEAKS_FORMAT_VERSION,
    multiprocessors: 100,
    l2_bytes: 40_000_000,
    memory_gb_per_second: 1000.0,
    l2_gb_per_second: 4000.0,
    loaded_lines_per_microsecond: 1e4,
    stored_lines_per_microsecond: 1e4,
    instructions_per_microsecond: 1e4,
    single_per_microsecond: 1e4,
    double_per_microsecond: 1e3,
    integer_per_microsecond: 1e4,
    special_per_microsecond: 1e4,
    shared_passes_per_microsecond: 1e4,
    blocks_per_microsecond: 1e3,
    empty_launch_microseconds: 2.0,
};

const TIMED: Timed =
    Timed { microseconds: 100.0, is_warm: false, blocks: 8000, blocks_per_sm: 8, multiprocessors: 100 };

/// It reads so many bytes, in whole sectors.
fn reading(bytes: u64) -> Counts {
    let sectors = bytes / SECTOR_BYTES;
    let touched = Touched {
        read_bytes: bytes,
        read_sectors: sectors,
        fetched_pairs: sectors / 2,
        occupied_sectors: sectors,
        ..Touched::default()
    };
    Counts { touched, ..Counts::default() }
}

#[track_caller]
fn assert_limit(counts: Counts, timed: Timed, bound: Bound, unit: Unit, fraction: f64) {
    let distance = Distance::of(counts, timed, &PEAKS);
    assert_eq!((distance.bound, distance.busiest()), (Some(bound), Some(unit)));
    assert!((distance.fraction.unwrap() - fraction).abs() < 1e-9, "{distance:?}");
}

#[test]
fn the_busiest_unit_is_the_bound() {
    let little = || reading(6_400_000);
    assert_limit(reading(80_000_000), TIMED, Bound::Memory, Unit::DeviceMemory, 0.8);
    assert_limit(Counts { missed_lines: 9e5, ..little() }, TIMED, Bound::Memory, Unit::L2Cache, 0.9);
    assert_limit(
        Counts { double: 7e4, instructions: 2e5, ..little() },
        TIMED,
        Bound::Arithmetic,
        Unit::Double,
        0.7,
    );
    let on_chip = |shared_passes, cache_lines| Counts { shared_passes, cache_lines, ..little() };
    assert_limit(on_chip(5e5, 2e5), TIMED, Bound::SharedMemory, Unit::SharedMemory, 0.7);
    assert_limit(on_chip(2e5, 5e5), TIMED, Bound::Memory, Unit::L1Cache, 0.7);
    assert_limit(reading(128_000_000), TIMED, Bound::Memory, Unit::DeviceMemory, 1.0);
}

#[test]
fn with_no_busy_unit_it_is_the_launch_the_grid_or_latency() {
    let memory = Unit::DeviceMemory;
    assert_limit(reading(32_000_000), TIMED, Bound::Latency, memory, 0.32);
    assert_limit(reading(32_000_000), Timed { blocks: 799, ..TIMED }, Bound::Grid, memory, 0.32);
    assert_limit(
        reading(6400),
        Timed { blocks: 1, microseconds: 3.2, ..TIMED },
        Bound::Launch,
        memory,
        0.002,
    );
    // Few blocks that do saturate a unit are bound by that.
    assert_limit(reading(80_000_000), Timed { blocks: 100, ..TIMED }, Bound::Memory, memory, 0.8);
}

#[test]
fn data_that_a_warm_cache_holds_is_not_held_against_device_memory() {
    let warm = Timed { is_warm: true, microseconds: 10.0, ..TIMED };
    assert_limit(reading(32_000_000), warm, Bound::Memory, Unit::L2Cache, 0.8);
    let distance = Distance::of(reading(32_000_000), warm, &PEAKS);
    assert_eq!((distance.gb_per_second, distance.moved_gb_per_second), (Some(3200.0), None));
    assert_limit(
        reading(80_000_000),
        Timed { is_warm: true, ..TIMED },
        Bound::Memory,
        Unit::DeviceMemory,
        0.8,
    );
}

#[test]
fn data_is_fetched_again_only_if_it_is_larger_than_the_cache() {
    let moved = |bytes| {
        Distance::of(Counts { missed_pairs: 1.5e6, ..reading(bytes) }, TIMED, &PEAKS).moved_gb_per_second
    };
    assert_eq!([moved(32_000_000), moved(48_000_000)], [Some(320.0), Some(960.0)]);
}

#[test]
fn a_green_context_has_its_part_of_the_arithmetic() {
    let counts = Counts { instructions: 2e5, ..Counts::default() };
    assert_limit(counts, Timed { multiprocessors: 25, ..TIMED }, Bound::Arithmetic, Unit::Issue, 0.8);
}

#[test]
fn work_that_is_not_counted_is_never_taken_for_latency() {
    let with = |work: Uncounted, bytes| {
        Distance::of(Counts { uncounted: [work].into(), ..reading(bytes) }, TIMED, &PEAKS)
    };
    let tensor = with(Uncounted::TensorCores, 6400);
    assert_eq!((tensor.bound, tensor.fraction, tensor.flops, tensor.bytes), (None, None, None, Some(6400)));
    assert_eq!(with(Uncounted::TensorCores, 80_000_000).bound, Some(Bound::Memory));
    let textured = with(Uncounted::Textures, 6400);
    assert_eq!((textured.bytes, textured.gb_per_second, textured.moved_gb_per_second), (None, None, None));
}

#[test]
fn a_launch_that_was_not_replayed_keeps_only_its_bytes_and_operations() {
    let counts = Counts { instructions: 9e5, double_flops: 5.0, ..reading(48_000_000) };
    let before = Distance::of(counts, TIMED, &PEAKS);
    let [faster, much_faster] = [90.0, 60.0].map(|time| before.with_new_launch(time, &PEAKS));
    assert_eq!((faster.bound, faster.waves, faster.flops), (None, None, Some(5.0)));
    assert_eq!((much_faster.bound, much_faster.gb_per_second), (Some(Bound::Memory), Some(800.0)));
}
