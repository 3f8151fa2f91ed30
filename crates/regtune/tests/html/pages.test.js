// Each command's page against its JSON.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertFitsAPhone, example, log, measured, onPage, onReport } from "./support.js";
import { plotted, regtune, rows, texts, unfold, write } from "./support.js";

const [SOURCE] = ["navier_stokes.cu", "common.cuh"].map((name) =>
  write(name, fs.readFileSync(example(name))),
);
const EXPLAIN = ["explain", SOURCE, "--gpu", "H100", "--json"];

test("tune: the verdict, then the times with one interval, the findings and the patch", () => {
  const result = measured("navier_stokes");
  const [kernel] = result.kernels;
  return onReport(result, async (page, printed) => {
    assert.match(printed, /faster, confirmed/);
    assert.equal(
      await page.innerText("h1"),
      "With the patch, the program's GPU work should run about 2.10× as fast.",
    );
    assert.match(
      await page.innerText(".answer"),
      /momentum: 2\.03× on 100% .* or 1\.27× without its fast path/,
    );
    assert.deepEqual(await texts(page, ".tile dt"), [
      "Speedup measured",
      "Time measured",
      "Registers compiled",
      "Occupancy predicted",
    ]);
    assert.deepEqual(await texts(page, ".tile .value"), [
      "2.03×",
      "383 µs → 188 µs",
      "56 → 32",
      "50% → 100%",
    ]);

    const series = await plotted(page);
    const { microseconds, best_microseconds } = kernel.measured[0];
    assert.deepEqual([series["As it is"], series.Best], [[[56, microseconds]], [[32, best_microseconds]]]);
    const raced = [...series["Register limits"], ...series["Other edits"]];
    assert.equal(raced.length, kernel.variants.length - 2);
    assert.ok(
      raced.every(([x, y]) => kernel.variants.some((own) => own.registers === x && own.microseconds === y)),
    );
    const [[, slowest], [, fastest]] = series[2];
    assert.ok(fastest < best_microseconds && best_microseconds < slowest);
    assert.ok(Math.abs(slowest / fastest - kernel.speedup_interval[1] / kernel.speedup_interval[0]) < 1e-9);
    const stepAt = (registers) => series["Occupancy, predicted"].find(([x]) => x >= registers)[1];
    assert.deepEqual([32, 33, 40, 48, 56].map(stepAt), [1, 0.75, 0.75, 0.625, 0.5]);

    assert.deepEqual(await texts(page, ".finding mark"), ["/ dx"]);
    assert.equal(await page.textContent(".diff"), result.patch);
    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.getByText("Save regtune.patch").press("Enter"),
    ]);
    assert.equal(fs.readFileSync(await download.path(), "utf8"), result.patch);
    await unfold(page);
    await assertFitsAPhone(page);
  });
});

test("tune: the gain for the program, what was examined, the edits and the assumptions come first", () => {
  const result = { ...measured("navier_stokes"), gpu_time_speedup: 1.21, gpu_time_basis: "program" };
  Object.assign(result, { other_kernels: 30, assumptions: ["momentum: No buffers overlap."] });
  result.kernels[0].share = 0.28;
  return onReport(result, async (page) => {
    assert.equal(await page.innerText("h1"), "With the patch, the program's GPU work runs 1.21× as fast.");
    const [basis, coverage, edit, assumption] = await texts(page, "main > :first-of-type :is(p, li)");
    assert.match(basis, /^The gain was measured/);
    assert.equal(
      coverage,
      "Examined: 28% of the GPU time, in 1 kernel. Not examined: 72% in 30 other kernels.",
    );
    assert.match(edit, /^momentum: 2\.03× on 28% .*block 32x8/);
    assert.equal(assumption, result.assumptions[0]);
  });
});

test("tune: no interval is drawn where none was measured for that launch", async () => {
  await onReport(measured("saxpy"), async (page) => {
    assert.equal(await page.innerText("h1"), "No edit was found that makes the program's GPU work faster.");
    assert.deepEqual(Object.keys(await plotted(page)), ["As it is", "Other edits", "Occupancy, predicted"]);
  });
  const result = measured("navier_stokes");
  result.kernels[0].measured.push(result.kernels[0].measured[0]);
  await onReport(result, async (page) => {
    assert.equal(Object.keys(await plotted(page)).length, 5);
    assert.match(await page.innerText("figcaption"), /over all launches .* 2\.03–2\.04×/);
  });
});

test("tune: every verdict has its row and its details", () => {
  const result = measured("navier_stokes");
  const [faster] = result.kernels;
  const none = { speedup: null, speedup_interval: null, settings: null, confirmed: false, constants: null };
  const paste = [{ place: "before_kernel_name", text: "__maxnreg__(32)" }];
  const { listing } = JSON.parse(regtune(...EXPLAIN)).kernels[0];
  result.kernels = [
    { ...faster, confirmed: false, source: null, paste, listing },
    { ...faster, ...none, name: "unchecked", verdict: "unverified", reason: "its output varies" },
    {
      ...faster,
      ...none,
      name: "parent",
      verdict: "skipped",
      reason: "it launches others",
      best: null,
      measured: [],
      variants: [],
    },
  ];
  return onReport(result, async (page) => {
    assert.deepEqual(await rows(page, ".kernels"), [
      ["momentum", "faster", "2.03× (2.03–2.04×)", "100%", "383 µs", "188 µs"],
      ["unchecked", "unverified", "–", "100%", "383 µs", "–"],
      ["parent", "skipped", "–", "100%", "unknown", "–"],
    ]);
    assert.deepEqual(await texts(page, ".paste"), ["__maxnreg__(32)"]);
    assert.equal((await rows(page, ".heat-map")).length, listing.flatMap((own) => own.rows).length);
    await page.getByRole("button", { name: "unchecked" }).click();
    assert.deepEqual(await texts(page, ".tile .value"), ["383 µs", "56", "50%"]);
    assert.ok("Best, with unchecked output" in (await plotted(page)));
    await page.getByRole("button", { name: "parent" }).click();
    assert.deepEqual(await texts(page, ".reason, .tile"), ["It launches others."]);
    assert.equal(await page.evaluate(() => Object.keys(Chart.instances).length), 0);
  });
});

test("explain: the heat map has the live registers of each line", () =>
  onPage(EXPLAIN, async (page, printed) => {
    const [kernel] = JSON.parse(printed).kernels;
    const lines = kernel.listing.flatMap((own) => own.rows);
    const shown = await rows(page, ".heat-map");
    assert.deepEqual(
      shown.map(([live, line]) => [live, line]),
      lines.map((row) => [`${row.pressure?.live_registers ?? ""}`, `${row.line}`]),
    );
    assert.deepEqual(
      await page.locator(".heat-map code").allTextContents(),
      lines.map((row) => row.text),
    );
    const heat = (row) => Number(row.style.getPropertyValue("--heat"));
    assert.equal(await page.locator("tr:has(.peak)").first().evaluate(heat), 1);
    assert.ok((await page.innerText("article")).includes(kernel.latency_hiding.sentences[0]));
    assert.equal(await page.locator(".finding").count(), kernel.findings.length);
    assert.doesNotMatch(await page.content(), /regtune-html-/, "the source's folder is not given away");
    await assertFitsAPhone(page);
  }));

test("sweep: the frontier, with nothing called measured", () =>
  onPage(["sweep", SOURCE, "--gpu", "H100", "--threads", 256, "--json"], async (page, printed) => {
    const frontier = JSON.parse(printed).kernels[0].variants.filter((variant) => variant.frontier);
    const series = await plotted(page);
    assert.deepEqual(
      [...series["On the frontier"], ...series["The same, spilling to shared memory"]].sort(),
      frontier.map((variant) => [variant.registers, variant.spill_store_bytes]).sort(),
    );
    assert.equal((await rows(page, "article")).length, frontier.length);
    await unfold(page);
    assert.equal(await page.locator("main .measured").count(), 0);
    await assertFitsAPhone(page);
  }));

test("inspect: what a log does not say is unknown, and sorts last both ways", () => {
  const kernels = [
    { name: "silent", registers: 72 },
    { name: "clean", registers: 32, spills: 0 },
    { name: "spilling", registers: 255, spills: 96 },
  ];
  return onPage(["inspect", write("build.log", log(kernels)), "--threads", 512], async (page) => {
    const spills = async () => (await rows(page, ".kernels")).map((row) => row[4]);
    await page.getByRole("button", { name: "Spills" }).click();
    assert.deepEqual(await spills(), ["96 / 96 B", "none", "unknown"]);
    await page.getByRole("button", { name: "Spills" }).click();
    assert.deepEqual(await spills(), ["none", "96 / 96 B", "unknown"]);
    assert.match((await texts(page, "article .finding"))[0], /^error 512 threads of 255 registers/);
    await assertFitsAPhone(page);
  });
});

test("probe: the conclusions, then every measured point", () => {
  const probe = JSON.parse(fs.readFileSync(new URL("../data/probe-format-1.json", import.meta.url)));
  return onReport(probe, async (page, printed) => {
    const conclusions = await texts(page, "main > .card li");
    assert.equal(conclusions.length, probe.conclusions.length);
    assert.ok(conclusions.every((sentence) => printed.includes(sentence)));

    const assertLines = async (chart, points, by, rate) => {
      const series = await plotted(page, chart);
      for (const key of new Set(points.map((point) => point[by]))) {
        const own = points.filter((point) => point[by] === key);
        assert.deepEqual(
          series[key],
          own.map((point) => [point.warps_per_sm, point[rate]]),
        );
      }
      return series;
    };
    for (const [chart, precision] of ["single", "double"].entries()) {
      const points = probe.arithmetic.filter((point) => point.precision === precision);
      await assertLines(chart, points, "independent_instructions", "gflops");
    }
    const copies = await assertLines(2, probe.bandwidth, "bytes_per_thread", "gb_per_second");
    assert.equal(copies["85% of the best"][0][1], 0.85 * probe.best_gb_per_second);
    assert.deepEqual(copies["The first to reach it"], [[2, probe.enough_bandwidth.gb_per_second]]);

    const lengths = async (chart) =>
      Object.values(await plotted(page, chart))
        .flat()
        .map(([x]) => x)
        .sort();
    const latencies = [...probe.arithmetic_latency, ...probe.memory_latency];
    assert.deepEqual(await lengths(3), latencies.map((own) => own.cycles).sort());
    assert.deepEqual(await lengths(4), probe.storage.map((own) => own.giga_updates_per_second).sort());
    assert.deepEqual(await lengths(5), probe.reads.map((own) => own.gb_per_second).sort());
    await unfold(page);
    await assertFitsAPhone(page);
  });
});

test("charts follow a change of the colour scheme", () =>
  onReport(measured("saxpy"), async (page) => {
    const hasTextColour = () => {
      const ring = Chart.getChart(document.querySelector("canvas")).data.datasets[0].borderColor;
      return ring === getComputedStyle(document.body).getPropertyValue("--text");
    };
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await page.waitForFunction(hasTextColour);
  }));
