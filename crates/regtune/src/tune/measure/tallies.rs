//! Keeps the counted work of an instance's main launch, so that it is counted once.

use crate::tune::report::limit::WastefulLine;
use regtune_core::hardware::limit::Counts;
use regtune_core::measure::capture::Shape;
use regtune_core::tuning::Settings;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

/// The error says why something is not known.
pub type Known<T> = Result<T, String>;

#[derive(Clone)]
pub struct Tally {
    pub counts: Counts,
    pub shape: Shape,
    pub lines: Vec<WastefulLine>,
}

/// What has been counted of one instance, and how long each took.
#[derive(Default)]
pub struct Tallies(Mutex<HashMap<Settings, (Known<Tally>, Duration)>>);

impl Tallies {
    pub fn get(&self, settings: &Settings) -> Option<Known<Tally>> {
        self.0.lock().expect("no holder panics").get(settings).map(|(tally, _)| tally.clone())
    }

    pub fn insert(&self, settings: Settings, tally: Known<Tally>, time: Duration) {
        self.0.lock().expect("no holder panics").insert(settings, (tally, time));
    }

    pub fn time_spent(&self) -> Duration {
        self.0.lock().expect("no holder panics").values().map(|(_, time)| *time).sum()
    }
}
