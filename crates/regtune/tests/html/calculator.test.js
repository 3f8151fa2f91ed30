// The page's calculator against the library, through the page's own inputs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertFitsAPhone, onPage, plotted, regtune, texts } from "./support.js";

const CASES_FOR_EACH_ARCHITECTURE = 20;
const START = ["occupancy", "--gpu", "H100", "--threads", 256, "--registers", 56];
const LIMITERS = { shared_memory: "shared memory", warps: "warp slots", blocks: "block slots" };

/** Whole numbers up to `most`, the same in every run. */
function seeded(state) {
  return (most) => (state = (state * 48271) % 0x7fffffff) % (most + 1);
}

function command({ arch, threads, registers, shared_bytes, barriers = 0, carveout_percent = "" }) {
  const block = [
    "--threads",
    threads,
    "--registers",
    registers,
    "--shared",
    shared_bytes,
    "--barriers",
    barriers,
  ];
  const carveout = carveout_percent === "" ? [] : ["--carveout", carveout_percent];
  return ["occupancy", "--arch", arch, ...block, ...carveout];
}

const library = (inputs) => JSON.parse(regtune(...command(inputs), "--json"));

/** The terminal's answer, and its advice up to the first topic that needs more than the block. */
function terminal(inputs) {
  const text = regtune(...command(inputs));
  const advice = text.match(/^This block cannot.*?\n(.*?)\n\n/s) ?? text.match(/.*\n\n(.*?)\nLatency /s);
  const withoutTopics = advice[1].replace(/^(Registers|Shared|Block)  +/gm, "");
  return [text.split("\n")[0], withoutTopics.replace(/\s+/g, " ").trim()];
}

function answers(form, cases) {
  const all = (selector) => [...document.querySelectorAll(selector)].map((own) => own.textContent);
  return cases.map((inputs) => {
    for (const [name, value] of Object.entries(inputs)) form.elements[name].value = value;
    form.dispatchEvent(new Event("input"));
    return { figures: all(".tile .value"), words: [...all("h1"), all(".advice dd").join(" ")] };
  });
}

test("its answers and its advice are the library's on every architecture", () =>
  onPage(START, async (page) => {
    const random = seeded(6);
    const oneOf = (...choices) => choices[random(choices.length - 1)];
    const architectures = await page.locator("option").evaluateAll((all) => all.map((own) => own.value));
    assert.ok(["sm_10", "sm_21", "sm_60", "sm_90", "sm_120"].every((arch) => architectures.includes(arch)));
    const draw = (arch) => ({
      arch,
      threads: oneOf(1 + random(127), 1 + random(511), 32 * (1 + random(32))),
      registers: oneOf(random(32), random(64), random(64), random(260)),
      shared_bytes: oneOf(0, random(4096), random(16384), 1024 * random(50), random(240_000)),
      barriers: oneOf(0, 1, random(16)),
      carveout_percent: Number(arch.slice(3)) >= 70 ? oneOf("", random(100)) : "",
    });
    const cases = architectures.flatMap((arch) =>
      Array.from({ length: CASES_FOR_EACH_ARCHITECTURE }, () => draw(arch)),
    );
    // Drawing three charts for each case would take most of the time. The next test checks them.
    await page.evaluate(() => (Chart.prototype.update = () => {}));
    const shown = await page.locator("form").evaluate(answers, cases);

    const seen = new Set();
    cases.forEach((inputs, index) => {
      const { occupancy, blocks_per_sm, warps_per_sm, max_warps_per_sm, limiters } = library(inputs);
      const expected = [
        blocks_per_sm ? `${Math.round(occupancy * 100)}%` : "cannot launch",
        `${blocks_per_sm}`,
        `${warps_per_sm} of ${max_warps_per_sm}`,
        limiters.map((limiter) => LIMITERS[limiter] ?? limiter).join(", "),
      ];
      assert.deepEqual(shown[index].figures, expected, JSON.stringify(inputs));
      assert.deepEqual(shown[index].words, terminal(inputs), JSON.stringify(inputs));
      (blocks_per_sm ? limiters : ["no launch"]).forEach((outcome) => seen.add(outcome));
    });
    assert.deepEqual([...seen].sort(), [
      "barriers",
      "blocks",
      "no launch",
      "registers",
      "shared_memory",
      "warps",
    ]);
  }));

test("the three curves follow the inputs, and step where the library does", () =>
  onPage(START, async (page) => {
    assert.match(await page.innerText("h1"), /^50% occupancy on H100/);
    const inputs = { arch: "sm_86", threads: 310, registers: 72, shared_bytes: 20000 };
    await page.getByLabel("Architecture").fill(inputs.arch);
    const fields = ["registers", "threads", "shared_bytes"];
    for (const field of fields) await page.fill(`[name=${field}]`, `${inputs[field]}`);

    for (const [index, field] of fields.entries()) {
      const { 0: corners, 1: mark } = await plotted(page, index);
      assert.deepEqual(mark, [[inputs[field], library(inputs).occupancy]]);
      assert.ok(corners.length >= 4);
      // Each step runs from just above its first corner to its second.
      corners.forEach(([x, y], corner) => {
        const value = corner % 2 ? x : x + 1;
        assert.equal(y, library({ ...inputs, [field]: value }).occupancy, `${field} ${value}`);
      });
    }
    await assertFitsAPhone(page);
  }));

test("a bad input is named, and gives no answer", () =>
  onPage(START, async (page) => {
    for (const value of ["", "0", "-3", "1.5", "16x", "1x1x65"]) {
      await page.fill("[name=threads]", value);
      assert.deepEqual(await texts(page, ".complaint, .tile"), [
        "Threads in a block: give a whole number, 1 or more, or a shape like 16x16.",
      ]);
    }
    assert.doesNotMatch(await page.innerText("h1"), /occupancy/);
    await page.fill("[name=threads]", "4000000000");
    assert.equal((await texts(page, ".tile .value"))[0], "cannot launch");
  }));

test("a block that cannot launch gets the remedies, and nothing on the page still says otherwise", () =>
  onPage([...START, "--grid", 1000], async (page) => {
    const first = await page.innerText("body");
    assert.match(first, /The largest that launches is 1024.*waves/s);
    await page.getByLabel("Registers a thread", { exact: true }).fill("162");
    await page.getByLabel("Threads in a block", { exact: true }).fill("512");
    assert.equal(await page.innerText("h1"), "This block cannot launch on sm_90.");
    assert.match(await page.innerText(".advice"), /at most 384 threads per block, or cap the kernel at 128/);
    assert.doesNotMatch((await page.title()) + (await page.innerText("body")), /1024|50%|256 threads|waves/);
    await page.fill("[name=registers]", "56");
    await page.fill("[name=threads]", "256");
    assert.equal(await page.innerText("body"), first);
  }));

test("the fields take what the terminal's options take", () =>
  onPage(START, async (page) => {
    const field = page.getByLabel("Architecture");
    for (const [typed, arch] of [
      ["2.1", "sm_21"],
      ["SM86", "sm_86"],
      ["compute_90a", "sm_90"],
      ["12.0", "sm_120"],
      ["a100", "sm_80"],
      ["4090", "sm_89"],
    ]) {
      await field.click();
      await page.keyboard.type(typed);
      await field.blur();
      assert.match(await page.innerText("h1"), new RegExp(`\\b${arch}\\b`));
    }
    await field.click();
    await field.blur();
    assert.equal(await field.inputValue(), "4090");

    const inputs = { arch: "2.1", threads: "16x8", registers: "20", shared_bytes: "15K+1100" };
    for (const [name, value] of Object.entries(inputs)) await page.fill(`[name=${name}]`, value);
    assert.equal(await page.innerText("h1"), terminal(inputs)[0]);
    await field.fill("4.2");
    assert.match(await page.innerText(".complaint"), /^Architecture: give one like .* sm_21,/);
  }));
