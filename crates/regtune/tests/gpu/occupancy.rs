//! What `inspect` reads and `occupancy` calculates, against the driver.

use crate::built;
use crate::support::Run;
use regtune::occupancy::{Launch, calculate};

#[test]
#[ignore = "needs a GPU"]
fn occupancy_equals_the_drivers_answer() {
    let workspace = built(include_str!("programs/occupancy.cu"));
    let printed = workspace.command(workspace.path("app")).run().succeeded().stdout;
    let (arch, answers) = printed.split_once('\n').unwrap();
    let report = workspace.regtune(&format!("inspect app --arch {arch} --json")).run().json();
    let kernels = report["kernels"].as_array().unwrap();

    let mut wrong = Vec::new();
    for line in answers.lines() {
        let (name, numbers) = line.split_once(' ').unwrap();
        let numbers: Vec<Option<u32>> = numbers.split(' ').map(|number| number.parse().ok()).collect();
        let [Some(registers), Some(shared), Some(threads), Some(dynamic), carveout, Some(blocks)] =
            numbers[..]
        else {
            panic!("{line}")
        };
        let kernel = kernels.iter().find(|kernel| kernel["name"] == name).unwrap();
        assert!(kernel["registers"] == registers && kernel["shared_bytes"] == shared, "{line}: {kernel:#}");

        let launch = Launch::new(arch.parse().unwrap(), threads, registers)
            .shared_bytes(shared + dynamic)
            .barriers(kernel["barriers"].as_u64().unwrap() as u32);
        let launch = carveout.map_or(launch, |percent| launch.carveout_percent(percent));
        let calculated = calculate(&launch).unwrap().blocks_per_sm;
        if calculated != blocks {
            wrong.push(format!("{line}, but calculated {calculated}"));
        }
    }
    assert_eq!(answers.lines().count(), 6 * 5 * 7 * 64);
    assert!(wrong.is_empty(), "{} differ, such as {:#?}", wrong.len(), &wrong[..wrong.len().min(20)]);
}
