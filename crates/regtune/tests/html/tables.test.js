// Tables on a phone, and against the headings above them.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { assertFitsAPhone, example, log, measured, onPage, onReport } from "./support.js";
import { rows, texts, unfold, write } from "./support.js";

const [SOURCE] = ["navier_stokes.cu", "common.cuh"].map((name) =>
  write(name, fs.readFileSync(example(name))),
);
const TWO_ARCHITECTURES = [
  { name: "both", arch: "sm_80", registers: 255, spills: 96 },
  { name: "both", arch: "sm_90", registers: 255, spills: 96 },
  { name: "one", registers: 32, spills: 0 },
];

/** The titles of the cells that can be read whole without scrolling sideways, which must be all. */
async function titlesOnAPhone(page) {
  await unfold(page);
  await assertFitsAPhone(page);
  const cells = await page.locator(".figures td").evaluateAll((all) =>
    all.map((cell) => ({
      title: getComputedStyle(cell, "::before").content,
      isHidden: cell.getBoundingClientRect().right > cell.closest(".scrolling").getBoundingClientRect().right,
    })),
  );
  assert.deepEqual(
    cells.filter((cell) => cell.isHidden),
    [],
  );
  return cells.map((cell) => cell.title);
}

test("on a phone every figure of a table is in view, under its title", async () => {
  const result = measured("navier_stokes");
  result.kernels = ["a_kernel_with_quite_a_long_name<float, 128>", "other"].map((name) => ({
    ...result.kernels[0],
    name,
    share: 0.5,
  }));
  await onReport(result, async (page) => assert.ok((await titlesOnAPhone(page)).includes('"Speedup"')));
  await onPage(["inspect", write("two.log", log(TWO_ARCHITECTURES))], async (page) =>
    assert.ok((await titlesOnAPhone(page)).includes('"Occupancy"')),
  );
});

test("a headline counts the rows of its table", async () => {
  await onPage(["inspect", write("two.log", log(TWO_ARCHITECTURES))], async (page) => {
    assert.equal(await page.innerText("h1"), "3 builds of 2 kernels for sm_80, sm_90: 2 with spills.");
    assert.equal((await rows(page, ".kernels")).length, 3);
  });
  const sources = ["a.cu", "b.cu"].map((name) => write(name, "__global__ void k(int *p) { *p = 1; }\n"));
  await onPage(["explain", ...sources, "--gpu", "H100"], async (page) => {
    assert.match(await page.innerText("h1"), /^2 builds of 1 kernel,/);
    assert.equal((await rows(page, ".kernels")).length, 2);
  });
});

test("tune: a keep owns up to the speedups in its table of variants", () => {
  const result = measured("saxpy");
  const [kernel] = result.kernels;
  kernel.reason = "none of 7 variants is 2% faster";
  kernel.variants[6].speedup = 1.0183;
  return onReport(result, async (page, printed) => {
    await unfold(page);
    const speedups = (await rows(page, ".fold")).map((row) => row[2]);
    assert.ok(speedups.length === 9 && speedups.includes("1.02×"));
    assert.equal((await texts(page, ".fold > summary"))[0], "As it is, and 8 variants");
    const reason = "none of 8 variants is both safe and surely 2% faster (the search saw up to 1.02";
    assert.ok((await page.innerText(".reason")).includes(reason) && printed.includes(reason));
  });
});

test("sweep: spills to shared memory count as spills, in the headline and in the rows", () =>
  onPage(["sweep", SOURCE, "--gpu", "H100", "--threads", 256], async (page) => {
    assert.match(await page.innerText("h1"), /^Every setting that gives more occupancy spills more/);
    const [now, ...others] = await rows(page, "article");
    const gaining = others.filter((row) => parseInt(row[5]) > parseInt(now[5]));
    assert.ok(gaining.some((row) => row[2].endsWith("B in shared memory")));
    assert.deepEqual(
      gaining.filter((row) => row[2] === "none"),
      [],
    );
  }));
