// The limits and the roofline on the page of `tune`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFitsAPhone, measured, onReport, plotted, rows, texts } from "./support.js";

// Its patch names /dev/null, and every page is searched for a stray "null".
const kokkos = () => ({ ...measured("kokkos", "h100"), patch: null });
const placeOf = ({ flops, bytes, microseconds }) => [flops / bytes, flops / microseconds / 1e3];

async function roofline(page) {
  const before = await page.locator("canvas").count();
  assert.equal(await page.locator(".roofline canvas").count(), 1);
  return plotted(page, before - 1);
}

test("the roofline has each kernel that computes, its move, and the measured roofs", () => {
  const result = kokkos();
  const limits = result.kernels.map((kernel) => kernel.limit).filter((limit) => limit.flops > 0);
  const edited = limits.filter((limit) => limit.after);
  assert.ok(edited.length > 0 && edited.length < limits.length);
  return onReport(result, async (page) => {
    const series = await roofline(page);
    assert.deepEqual(series["As it is"], limits.map(placeOf));
    assert.deepEqual(
      series["With the edits"],
      edited.map((limit) => placeOf(limit.after)),
    );
    assert.deepEqual(series[2], [placeOf(edited[0]), placeOf(edited[0].after)]);
    const [, slope] = Object.entries(series).find(([label]) => label.startsWith("Memory"));
    assert.ok(slope.every(([x, y]) => Math.abs(y / x - limits[0].peaks.memory_gb_per_second) < 1e-6));
    await assertFitsAPhone(page);
  });
});

test("every kernel shows the terminal's limit and next step, and a keep its reason", () => {
  const result = kokkos();
  return onReport(result, async (page, printed) => {
    const table = await rows(page, ".kernels");
    assert.equal(table.find(([name]) => name.includes("smooth")).at(-1), "latency → memory 74%");
    for (const [index, kernel] of result.kernels.entries()) {
      await page.goto(page.url().replace(/(#.*)?$/, `#kernel-${index + 1}`));
      await page.locator(".signature", { hasText: kernel.demangled }).waitFor();
      assert.deepEqual(await texts(page, ".next-step"), [`Next: ${kernel.next_step}`]);
      const sentences = await texts(page, ".limit .remarks li");
      assert.ok(sentences[0].startsWith("Limit: ") && sentences.every((own) => printed.includes(own)));
      const bars = (await plotted(page))["As it is"].map(([fraction]) => fraction);
      assert.deepEqual(
        bars,
        kernel.limit.units.map((own) => own.fraction),
      );
      if (kernel.verdict === "keep")
        assert.match(await page.innerText(".reason"), /Keep its \d+ registers; \w/);
    }
  });
});

test("a kernel with no limit keeps its next step, and unknown bytes get no place", () => {
  const result = kokkos();
  result.kernels[0].limit = null;
  result.kernels.slice(1).forEach(({ limit }) => (limit.bytes = limit.gb_per_second = null));
  return onReport(result, async (page) => {
    assert.equal((await rows(page, ".kernels"))[0].at(-1), "unknown");
    assert.deepEqual(await texts(page, ".next-step"), [`Next: ${result.kernels[0].next_step}`]);
    assert.equal(await page.locator(".roofline, .limit").count(), 0);
  });
});
