//! The files that every page carries.

/// Each file with its path, by which the scripts import it.
macro_rules! with_paths {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!($path))),*] };
}

pub const MODULES: &[(&str, &str)] = with_paths![
    "scripts/advice.js",
    "scripts/format.js",
    "scripts/launch-inputs.js",
    "scripts/occupancy.js",
    "scripts/pages/explain.js",
    "scripts/pages/inspect.js",
    "scripts/pages/occupancy.js",
    "scripts/pages/probe.js",
    "scripts/pages/sweep.js",
    "scripts/pages/try.js",
    "scripts/pages/tune.js",
    "scripts/parts/answer.js",
    "scripts/parts/basics.js",
    "scripts/parts/calculator.js",
    "scripts/parts/chart.js",
    "scripts/parts/copying.js",
    "scripts/parts/findings.js",
    "scripts/parts/heat-map.js",
    "scripts/parts/kernels.js",
    "scripts/parts/limit.js",
    "scripts/parts/patch.js",
    "scripts/parts/probe-charts.js",
    "scripts/parts/roofline.js",
    "scripts/parts/table.js",
    "scripts/parts/time-chart.js",
    "scripts/parts/variant-chart.js",
    "scripts/start.js",
    "vendor/lit-html.js",
];

pub const STYLES: &[&str] = &[
    include_str!("styles/colours.css"),
    include_str!("styles/layout.css"),
    include_str!("styles/parts.css"),
    include_str!("styles/controls.css"),
    include_str!("styles/charts.css"),
    include_str!("styles/source.css"),
];

pub const CHART_LIBRARY: &str = include_str!("vendor/chart.js");

pub const LICENCES: &[(&str, &str)] = &[
    ("Chart.js", include_str!("vendor/chart.LICENSE")),
    ("@kurkle/color, a part of Chart.js", include_str!("vendor/kurkle-color.LICENSE")),
    ("lit-html", include_str!("vendor/lit-html.LICENSE")),
];
