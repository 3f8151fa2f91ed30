// A `#kernel-N` link, on a new page and in an open one.

import assert from "node:assert/strict";
import { test } from "node:test";
import { log, measured, onPage, onReport, texts, write } from "./support.js";

async function assertLandsOn(page, name) {
  await page.waitForFunction((name) => {
    const heading = document.querySelector("article h2");
    const { top, bottom } = heading.getBoundingClientRect();
    return heading.querySelector(".name").textContent === name && top >= 0 && bottom < innerHeight / 2;
  }, name);
  assert.deepEqual(await texts(page, ".kernels [aria-current=true] button"), [name]);
}

test("a link scrolls to its kernel and marks its row, in a new tab and in an open one", () => {
  const kernels = Array.from({ length: 30 }, (_, index) => ({ name: `k${10 + index}`, registers: 32 }));
  return onPage(["inspect", write("many.log", log(kernels)), "--sort", "name"], async (page) => {
    const address = page.url();
    await page.setViewportSize({ width: 1000, height: 500 });
    await page.goto("about:blank");
    await page.goto(`${address}#kernel-25`);
    await assertLandsOn(page, "k34");

    await page.getByRole("searchbox").fill("k34");
    await page.goto(`${address}#kernel-12`);
    await assertLandsOn(page, "k21");
    await page.goBack();
    await assertLandsOn(page, "k34");
    await page.goto(`${address}#kernel-99`);
    assert.deepEqual(await texts(page, "article .name"), ["k34"]);
  });
});

test("tune: each edit links to its kernel, also to the one that is shown", () => {
  const result = measured("navier_stokes");
  result.kernels = ["first", "second"].map((name) => ({ ...result.kernels[0], name, share: 0.5 }));
  return onReport(result, async (page) => {
    for (const name of ["first", "second", "second"]) {
      await page.getByRole("link", { name }).click();
      await assertLandsOn(page, name);
    }
  });
});
