//! Divides a capture's kernels among several runs. Each leaves its results in the capture's folder.
//!
//! Released versions of that file must keep opening. Add fields with `#[serde(default)]`.

use super::{Finished, Store};
use crate::system::document;
use crate::system::output_file::OutputFile;
use crate::system::sandbox;
use crate::tune::tuner::{Options, Tuner};
use anyhow::{Context, Result, ensure};
use regtune_core::code::names;
use regtune_core::measure::capture::Manifest;
use regtune_gpu::DeviceInfo;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

const FORMAT_VERSION: u32 = 1;
const MOST_SHARDS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub struct Shard {
    /// From 1.
    number: usize,
    count: usize,
}

/// What one shard found, or all of them together.
#[derive(Serialize, Deserialize)]
pub struct Results {
    format_version: u32,
    pub device: DeviceInfo,
    pub ptxas_version: String,
    /// The options that decide what is tried and accepted, in words.
    options: String,
    /// The kernels that were divided, as indices into the manifest.
    pub selected: Vec<usize>,
    /// Those of them that a shard's budget did not reach.
    #[serde(default)]
    pub unreached: Vec<usize>,
    pub finished: Vec<Finished>,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(number, count)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        });
        parsed
            .filter(|shard| (1..=shard.count).contains(&shard.number) && shard.count <= MOST_SHARDS)
            .ok_or(format!("expected I/N, such as 2/4, with I from 1 to N and N up to {MOST_SHARDS}"))
    }
}

impl Shard {
    /// Deals out the kernels, hottest first. The instances of a template share an edit, and so a shard.
    pub fn part_of(self, manifest: &Manifest, kernels: &[usize]) -> Vec<usize> {
        let mut families: HashMap<String, usize> = HashMap::new();
        let is_own = |&index: &usize| {
            let next = families.len();
            *families.entry(names::family(&manifest.kernels[index].name)).or_insert(next) % self.count
                == self.number - 1
        };
        kernels.iter().copied().filter(is_own).collect()
    }

    fn path(self, capture: &Path) -> PathBuf {
        capture.join(format!("shard-{}-of-{}.json", self.number, self.count))
    }

    fn named(file: &str) -> Option<Self> {
        file.strip_prefix("shard-")?.strip_suffix(".json")?.replace("-of-", "/").parse().ok()
    }

    /// Removes the results of an earlier run, so that they are not merged if this one fails.
    pub fn start(self, capture: &Path) -> Result<OutputFile> {
        let _none_yet = fs::remove_file(sandbox::outside(&self.path(&capture.canonicalize()?)));
        OutputFile::new(&self.path(capture), "a shard's results", "--shard", |_| true)
    }

    fn read(self, capture: &Path) -> Result<Results> {
        let path = self.path(capture);
        let remedy =
            || format!("cannot read {}; run --shard {}/{} again", path.display(), self.number, self.count);
        let json = fs::read_to_string(&path).with_context(remedy)?;
        document::ensure_version(&json, FORMAT_VERSION).with_context(remedy)?;
        serde_json::from_str(&json).with_context(remedy)
    }
}

impl Results {
    pub fn new(
        tuner: &Tuner,
        device: DeviceInfo,
        selected: Vec<usize>,
        unreached: Vec<usize>,
        finished: Vec<Finished>,
    ) -> Self {
        let Options { levers, tolerance, cache, against_itself, builds_in_values, .. } = tuner.options;
        let levers: Vec<&str> = levers.iter().map(|lever| lever.info().name).collect();
        let options = serde_json::json!({
            "levers": levers, "tolerance": tolerance, "cache": cache, "against_itself": against_itself,
            "exact_values": builds_in_values,
        });
        let (ptxas_version, options) = (tuner.ptxas.version.clone(), options.to_string());
        Self { format_version: FORMAT_VERSION, device, ptxas_version, options, selected, unreached, finished }
    }

    /// The results of all shards of a capture that has this many kernels.
    pub fn merged(capture: &Path, kernels: usize) -> Result<Self> {
        let files = fs::read_dir(capture).with_context(|| format!("cannot read {}", capture.display()))?;
        let present: Vec<Shard> =
            files.flatten().filter_map(|file| Shard::named(file.file_name().to_str()?)).collect();
        let count = present
            .first()
            .with_context(|| {
                format!(
                    "{0} has no results to merge. Run `regtune tune {0} --shard I/N` first",
                    capture.display()
                )
            })?
            .count;
        ensure!(
            present.iter().all(|shard| shard.count == count),
            "{} has shards of more than one division. Remove the shard-*.json files of the old one",
            capture.display()
        );
        let missing = (1..=count).filter(|&number| !present.contains(&Shard { number, count }));
        let missing: Vec<String> = missing.map(|number| format!("{number}/{count}")).collect();
        ensure!(missing.is_empty(), "these shards have not finished: {}", missing.join(", "));

        let mut all = Shard { number: 1, count }.read(capture)?;
        for number in 2..=count {
            let other = Shard { number, count }.read(capture)?;
            let conditions = |own: &Self| format!("{} with ptxas {}", own.device.name, own.ptxas_version);
            ensure!(
                conditions(&other) == conditions(&all),
                "shard 1 ran on {}, and shard {number} on {}. Results of different GPUs or toolkits do not merge",
                conditions(&all),
                conditions(&other)
            );
            ensure!(
                other.selected == all.selected && other.options == all.options,
                "shards 1 and {number} had different options or chose different kernels. Run them again with the same"
            );
            all.unreached.extend(other.unreached);
            all.finished.extend(other.finished);
        }
        ensure!(
            all.selected.iter().chain(&all.unreached).all(|&index| index < kernels),
            "the shards in {} are of another capture",
            capture.display()
        );
        Ok(all)
    }
}

impl Store for Results {
    fn find(&self, key: &str, kernel: &str) -> Result<Option<Finished>> {
        let found = self.finished.iter().find(|finished| finished.key == key).cloned();
        found.map(Some).with_context(|| {
            format!("no shard tuned {kernel} as it is now. Give --merge the same source and --build as the shards, or run them again")
        })
    }

    fn keep(&self, _: &Finished) {}
}
