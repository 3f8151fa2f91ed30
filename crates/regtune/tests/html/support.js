// What the browser tests share. `make test-html` runs them, with REGTUNE and CUDA_HOME set.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
];

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "regtune-html-"));
const browser = await chromium.launch({ executablePath: findChromium(), args: QUIET });
after(async () => {
  await browser.close();
  fs.rmSync(folder, { recursive: true });
});

function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const onPath = process.env.PATH.split(path.delimiter).flatMap((folder) =>
    names.map((name) => path.join(folder, name)),
  );
  const found = process.env.CHROMIUM ?? onPath.find((file) => fs.existsSync(file));
  assert.ok(found, "these tests need Chromium: install it, or name it in CHROMIUM");
  return found;
}

export const example = (name) => fileURLToPath(new URL(`../../../../examples/${name}`, import.meta.url));

/** A real result of `tune` on that card. */
export const measured = (name, card = "h200") =>
  JSON.parse(fs.readFileSync(new URL(`../data/${card}/${name}.json`, import.meta.url)));

export function write(name, text) {
  fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
  fs.writeFileSync(path.join(folder, name), text);
  return name;
}

/** What it prints. Status 1 is a finding, and so still a result. */
export function regtune(...words) {
  const env = { ...process.env, REGTUNE_CACHE: path.join(folder, "cache") };
  const options = { cwd: folder, env, encoding: "utf8", maxBuffer: 1 << 28 };
  const { status, stdout, stderr, error } = spawnSync(process.env.REGTUNE, words.map(String), options);
  assert.ok(status === 0 || status === 1, error ?? stderr);
  return stdout;
}

/** Writes the command's page, and gives it to `check`. Any error or request in the page fails the test. */
export async function onPage(words, check) {
  const printed = regtune(...words, "--html", "page.html");
  const address = pathToFileURL(path.join(folder, "page.html")).href;
  const page = await browser.newPage({ offline: true });
  const problems = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(address) || problems.push(request.url()));
  try {
    await page.goto(address);
    assert.deepEqual(problems, []);
    await check(page, printed);
    assert.deepEqual(problems, []);
    assert.doesNotMatch(await page.innerText("body"), /\b(undefined|NaN|null)\b|\[object/);
  } finally {
    await page.close();
  }
}

export const onReport = (result, check) =>
  onPage(["report", write("result.json", JSON.stringify(result))], check);

const tidy = (text) => text.replace(/\s+/g, " ").trim();
export const texts = async (page, selector) => (await page.locator(selector).allTextContents()).map(tidy);

export async function rows(page, table) {
  const cells = (found) => found.map((row) => [...row.cells].map((cell) => cell.textContent));
  return (await page.locator(`${table} tbody tr`).evaluateAll(cells)).map((row) => row.map(tidy));
}

/** What the chart library was given to draw, by series. Those without a label go by their index. */
export function plotted(page, index = 0) {
  const series = (canvas) =>
    Chart.getChart(canvas).data.datasets.map((own, index) => [
      own.label ?? index,
      own.data.map(({ x, y }) => [x, y]),
    ]);
  return page.locator("canvas").nth(index).evaluate(series).then(Object.fromEntries);
}

export async function unfold(page) {
  for (const fold of await page.locator(".fold").all()) {
    await fold.locator("> summary").press("Enter");
    await fold.locator("> div > *").first().waitFor();
  }
}

export async function assertFitsAPhone(page) {
  await page.setViewportSize({ width: 360, height: 740 });
  await page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth);
}

/** A build log with these kernels. */
export function log(kernels) {
  const entry = ({ name, arch = "sm_90", registers, spills }) =>
    `ptxas info    : Compiling entry function '${name}' for '${arch}'\n` +
    (spills == null
      ? ""
      : `ptxas info    : Function properties for ${name}\n` +
        `    ${spills} bytes stack frame, ${spills} bytes spill stores, ${spills} bytes spill loads\n`) +
    `ptxas info    : Used ${registers} registers\n`;
  return kernels.map(entry).join("");
}
