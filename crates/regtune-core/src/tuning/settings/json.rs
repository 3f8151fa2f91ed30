//! Settings in JSON. Both forms are stored formats.
//!
//! Reports have an object with a key for each lever in use, so the kernel as it is has `{}`. That
//! form names places and arguments for people: what is read from it can be shown and compared, but
//! not compiled. For that, shards store each [`Edit`] whole.

use super::{Choice, Edit, Limit, Settings};
use crate::tuning::Lever;
use crate::tuning::levers::LEVERS;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entry = |lever: &'static dyn Lever| {
            let choices = self.choices_of(lever);
            let value = match choices[0] {
                Choice::Limit(Limit::Removed) => return ("remove_limits", true.into()),
                Choice::Limit(Limit::MaxRegisters(registers)) => return ("maxnreg", json!(registers)),
                Choice::Limit(Limit::LaunchBounds { threads, min_blocks }) => {
                    return ("launch_bounds", json!([threads, min_blocks]));
                }
                Choice::On => true.into(),
                single @ (Choice::Number(_) | Choice::Block(_) | Choice::Cells(_) | Choice::Rows(_)) => {
                    json!(single)
                }
                _ => choices.into_iter().filter_map(named_value).collect::<Map<_, _>>().into(),
            };
            (lever.info().key, value)
        };
        serializer.collect_map(self.levers().into_iter().map(entry))
    }
}

fn named_value(choice: &Choice) -> Option<(String, Value)> {
    match choice {
        Choice::Argument { name, literal, .. } => Some((name.clone(), json!(literal))),
        Choice::Loop { place, factor, .. } => Some((place.clone(), json!(factor))),
        Choice::Term { term, taken_as } => Some((term.clone(), json!(taken_as))),
        Choice::Function { function, forced, .. } => Some((function.clone(), json!(forced))),
        _ => None,
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut edits = Vec::new();
        for (key, value) in Map::deserialize(deserializer)? {
            if !matches!(value, Value::Null | Value::Bool(false)) {
                edits.extend(edits_under(&key, value).map_err(D::Error::custom)?);
            }
        }
        Ok(edits.into_iter().collect())
    }
}

/// A key of a later release gives none.
fn edits_under(key: &str, value: Value) -> serde_json::Result<Vec<Edit>> {
    let limit = match key {
        "remove_limits" => Limit::Removed,
        "maxnreg" => Limit::MaxRegisters(serde_json::from_value(value)?),
        "launch_bounds" => {
            let [threads, min_blocks] = serde_json::from_value(value)?;
            Limit::LaunchBounds { threads, min_blocks }
        }
        _ => {
            let Some(&lever) = LEVERS.iter().find(|lever| lever.info().key == key) else {
                return Ok(Vec::new());
            };
            return Ok(choices_in(value)?.into_iter().map(|choice| Edit { lever, choice }).collect());
        }
    };
    Ok(vec![limit.into()])
}

fn choices_in(value: Value) -> serde_json::Result<Vec<Choice>> {
    let at = Default::default();
    let named = |(name, value)| match value {
        // Numbers are written as C++ has them, and all else in words.
        Value::String(taken_as) if taken_as.starts_with(char::is_alphabetic) => {
            Ok(Choice::Term { term: name, taken_as })
        }
        Value::String(literal) => Ok(Choice::Argument { parameter: 0, name, value: 0, literal }),
        Value::Bool(forced) => Ok(Choice::Function { at, function: name, forced }),
        factor => Ok(Choice::Loop { at, place: name, factor: serde_json::from_value(factor)? }),
    };
    if let Ok(rewrite @ (Choice::Cells(_) | Choice::Rows(_))) = serde_json::from_value(value.clone()) {
        return Ok(vec![rewrite]);
    }
    match value {
        Value::Bool(_) => Ok(vec![Choice::On]),
        Value::Object(entries) => entries.into_iter().map(named).collect(),
        single => Ok(vec![serde_json::from_value(single)?]),
    }
}

/// What a whole edit is stored under.
fn tag(lever: &dyn Lever) -> &'static str {
    match lever.info().key {
        "constants" => "constant",
        key => key,
    }
}

impl Serialize for Edit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.choice {
            Choice::On => serializer.serialize_str(tag(self.lever)),
            choice => serializer.collect_map([(tag(self.lever), choice)]),
        }
    }
}

impl<'de> Deserialize<'de> for Edit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (name, choice) = match Value::deserialize(deserializer)? {
            Value::String(name) => (name, Value::Null),
            Value::Object(only) => only.into_iter().next().unwrap_or_default(),
            other => return Err(D::Error::custom(format!("{other} is no edit"))),
        };
        let lever = LEVERS.iter().copied().find(|&lever| tag(lever) == name);
        let lever = lever.ok_or_else(|| D::Error::custom(format!("this regtune has no edit `{name}`")))?;
        Ok(Self { lever, choice: serde_json::from_value(choice).map_err(D::Error::custom)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As release 1cdbf3f writes them.
    const EDITS: &str = concat!(
        r#"[{"limit":{"launch_bounds":{"threads":256,"min_blocks":8}}},"shared_spilling",{"usage_level":2},{"carveout":25},"#,
        r#"{"block":[32,8,1]},"restrict",{"constant":{"parameter":2,"name":"n","value":7,"literal":"7"}},"#,
        r#"{"unroll":{"at":[1,12],"place":"k.cu:12","factor":16}},{"inline":{"at":[1,3],"function":"f","forced":false}},"#,
        r#""reciprocals","float_literals","fast_math"]"#
    );
    const SETTINGS: &str = concat!(
        r#"{"launch_bounds":[256,8],"shared_spilling":true,"usage_level":2,"carveout":25,"block":[32,8,1],"restrict":true,"#,
        r#""constants":{"n":"7"},"unroll":{"k.cu:12":16},"inline":{"f":false},"reciprocals":true,"float_literals":true,"fast_math":true}"#
    );

    #[test]
    fn restructurings_are_read_as_they_are_written() {
        let document = json!({
            "block": [32, 8, 1],
            "constants": { "interleaved": "1" },
            "sums": true,
            "chunks": 25,
            "staging": { "columns": 16, "through": "registers" },
            "coarsen": { "axis": 1, "cells": 4, "interleaved": true },
            "factors": { "BLUR_CELLS": 8 },
        });
        let settings: Settings = serde_json::from_value(document.clone()).unwrap();
        assert_eq!(json!(settings), document);
        for edit in settings.edits() {
            assert_eq!(&serde_json::from_value::<Edit>(json!(edit)).unwrap(), edit);
        }
    }

    #[test]
    fn every_released_edit_is_read_and_written_as_it_was() {
        let edits: Vec<Edit> = serde_json::from_str(EDITS).unwrap();
        assert_eq!(serde_json::to_string(&edits).unwrap(), EDITS);
        let settings = Settings::from_iter(edits);
        assert_eq!(serde_json::to_string(&settings).unwrap(), SETTINGS);
        assert_eq!(serde_json::from_str::<Settings>(SETTINGS).unwrap().to_string(), settings.to_string());
        for limit in [r#"{"limit":"removed"}"#, r#"{"limit":{"max_registers":40}}"#] {
            let settings = Settings::from(serde_json::from_str::<Edit>(limit).unwrap());
            assert_eq!(serde_json::from_value::<Settings>(json!(settings)).unwrap(), settings);
        }
    }
}
