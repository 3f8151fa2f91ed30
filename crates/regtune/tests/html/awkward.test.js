// Reports with very many kernels, and with text that looks like markup.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFitsAPhone, log, measured, onPage, onReport, rows, texts, unfold, write } from "./support.js";

// Short enough to be shown whole as a name.
const MARKUP = "</script><img src onerror=f><!--<script>\u2028&lt;{{7}}é";

async function assertIsText(page, selectors) {
  for (const selector of selectors) {
    const found = await page.locator(selector).allTextContents();
    assert.ok(
      found.some((text) => text.includes(MARKUP)),
      `${selector}: ${found}`,
    );
  }
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.locator("script").count(), 4);
}

test("tune: names, paths, settings, notes and the patch stay text", () => {
  const result = measured("navier_stokes");
  const [kernel] = result.kernels;
  Object.assign(result, {
    command: ["solver", MARKUP],
    notes: [MARKUP],
    assumptions: [MARKUP],
    patch_file: MARKUP.replace("/", ""),
    patch_folder: MARKUP,
    patch: `--- a\n+++ b\n+${MARKUP}\n`,
  });
  Object.assign(kernel, { name: MARKUP, demangled: MARKUP, source: MARKUP, notes: [MARKUP] });
  Object.assign(kernel.findings[0], { file: MARKUP, text: `${MARKUP} / dx`, message: MARKUP });
  kernel.findings[0].highlight = { start: Buffer.byteLength(MARKUP) + 1, end: Buffer.byteLength(MARKUP) + 5 };
  kernel.variants[1].settings = { constants: { [MARKUP]: "1" } };
  kernel.best.settings = kernel.variants[1].settings;
  result.device.name = MARKUP;
  return onReport(result, async (page) => {
    await unfold(page);
    const places = [
      ".answer a",
      ".answer code",
      ".answer section:last-child li",
      ".patch p code",
      ".facts li",
      ".notes li",
      "h2 .name",
      ".remarks li",
      ".finding .signature",
    ];
    await assertIsText(page, [...places, ".finding .title", ".snippet", ".fold td", ".diff .added"]);
    assert.equal(await page.textContent("mark"), "/ dx");
  });
});

test("explain: source stays text", () => {
  const source = write("<img src=x>.cu", `__global__ void k(int *p) {\n    *p = 1; // ${MARKUP}\n}\n`);
  return onPage(["explain", source, "--gpu", "H100"], async (page) => {
    await assertIsText(page, [".heat-map code"]);
    assert.ok((await texts(page, ".signature")).includes("k in <img src=x>.cu"));
  });
});

test("explain: a name in the headline stays text", () => {
  const source = write(
    "named.cu",
    "template <class T> __global__ void k(T *p) { *p = 1; }\ntemplate __global__ void k(int *);\n",
  );
  return onPage(["explain", source, "--gpu", "H100"], async (page) => {
    assert.match(await page.innerText("h1"), /^k<int> takes/);
    assert.match(await page.title(), /k<int> takes/);
  });
});

test("inspect: the names of kernels and files stay text", () => {
  const kernels = [MARKUP, "x".repeat(2000)].map((name) => ({ name, registers: 32 }));
  return onPage(["inspect", write(`${MARKUP}.log`, log(kernels)), "--sort", "name"], async (page) => {
    await assertIsText(page, [".kernels td", "h2 .name", ".topics dd"]);
    await page.locator(".kernels td button").last().click();
    await assertFitsAPhone(page);
  });
});

test("5,000 kernels make a small document, which filters and sorts from the keyboard", () => {
  const kernel = (_, index) => ({
    name: `kernel_${index}`,
    registers: index === 4321 ? 200 : 16 + (index % 100),
    spills: 0,
  });
  return onPage(
    ["inspect", write("large.log", log(Array.from({ length: 5000 }, kernel))), "--sort", "name"],
    async (page) => {
      const names = async () => (await rows(page, ".kernels")).map(([name]) => name);
      const press = async (...keys) => {
        for (const key of keys) await page.keyboard.press(key);
      };
      assert.ok((await page.locator("body *").count()) < 600);

      await press("Tab");
      await page.keyboard.type("KERNEL_432");
      assert.deepEqual(await texts(page, "[role=status]"), ["1–10 of 11"]);
      await press("Tab", "Tab", "Enter");
      assert.deepEqual(await names(), ["kernel_4329"]);
      await page.getByRole("searchbox").fill("no such kernel");
      assert.deepEqual([await names(), await texts(page, "[role=status]")], [[], ["Nothing matches"]]);
      await page.getByRole("searchbox").fill("");

      await page.getByRole("button", { name: "Registers" }).press("Enter");
      await page.locator(".kernels td button").first().press("Enter");
      assert.deepEqual(await texts(page, "h2:focus .name"), ["kernel_4321"]);
      assert.equal(await page.inputValue("[name=registers]"), "200");

      await page.reload();
      assert.deepEqual(await texts(page, "h2 .name, [aria-current=true] button"), [
        "kernel_4321",
        "kernel_4321",
      ]);
    },
  );
});
