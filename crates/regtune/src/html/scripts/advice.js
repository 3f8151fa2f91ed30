// The sentences of `regtune occupancy`, for live inputs. tests/html/calculator.test.js holds them equal
// to the terminal's.

import { LIMITERS, count, percent } from "scripts/format.js";
import { WARP_SIZE, occupancy, registersAtLaunch } from "scripts/occupancy.js";

const SHARED_WITHOUT_OPT_IN = 48 * 1024;

const resident = (limits, block) => occupancy(limits, block).blocks_per_sm;

export function answer(limits, block) {
  const result = occupancy(limits, block);
  if (result.blocks_per_sm === 0) return `This block cannot launch on ${limits.name}.`;
  const blocks = count(result.blocks_per_sm, "block");
  const warps = `${result.warps_per_sm} of ${limits.max_warps_per_sm} warps`;
  const limiters = result.limiters.map((name) => LIMITERS[name]).join(" and ");
  return `${percent(result.occupancy)} occupancy on ${limits.name}: ${blocks} and ${warps} per SM, limited by ${limiters}.`;
}

/** Pairs of a topic and its sentences. */
export function advice(limits, block) {
  if (resident(limits, block) === 0) return [["Launch", obstacles(limits, block)]];
  const shared = headroom(limits, block, "shared_bytes", " bytes");
  if (block.shared_bytes > SHARED_WITHOUT_OPT_IN)
    shared.push("Above 48 KiB it must be dynamic, with cudaFuncAttributeMaxDynamicSharedMemorySize set.");
  return [
    ["Registers", headroom(limits, block, "registers", "")],
    ["Shared", shared],
    ["Block", blockAdvice(limits, block)],
  ];
}

/** The most of `field` with which at least so many blocks are resident, or null. */
function cap(limits, block, field, blocks) {
  const [most, least, step] =
    field === "registers"
      ? [limits.max_registers_per_thread, 1, 1]
      : [limits.max_shared_per_block, 0, limits.shared_unit];
  for (let amount = most; amount >= least; amount -= step) {
    if (resident(limits, { ...block, [field]: amount }) >= blocks) return amount;
  }
  return null;
}

/** Each whole number of warps that launches, with its occupancy. */
function launchingSizes(limits, block) {
  const sizes = [];
  for (let threads = WARP_SIZE; threads <= limits.max_threads_per_block; threads += WARP_SIZE) {
    sizes.push({ threads, share: occupancy(limits, { ...block, threads }).occupancy });
  }
  return sizes.filter(({ share }) => share > 0);
}

function headroom(limits, block, field, unit) {
  const [used, blocks, sentences] = [block[field], resident(limits, block), []];
  const outcome = (amount) => {
    const then = occupancy(limits, { ...block, [field]: amount });
    if (then.blocks_per_sm === 0) return "cannot launch";
    return `gives ${count(then.blocks_per_sm, "block")} (${percent(then.occupancy)})`;
  };
  const forMore = cap(limits, block, field, blocks + 1);
  if (forMore != null && forMore <= used)
    sentences.push(`Shedding ${used - forMore}${unit}, to ${forMore}, ${outcome(forMore)}.`);
  const forSame = cap(limits, block, field, blocks);
  if (forSame != null && forSame >= used) {
    const spare = forSame === used ? "None to spare" : `${forSame - used}${unit} to spare`;
    sentences.push(`${spare}: ${forSame + 1} ${outcome(forSame + 1)}.`);
  }
  return sentences;
}

function blockAdvice(limits, block) {
  const [sizes, sentences] = [launchingSizes(limits, block), []];
  const whole = Math.ceil(block.threads / WARP_SIZE) * WARP_SIZE;
  if (whole !== block.threads) {
    const idle = count(whole - block.threads, "lane");
    sentences.push(
      `${block.threads} is not a multiple of 32: it costs as much as ${whole}, with ${idle} idle.`,
    );
  }
  const most = Math.max(...sizes.map(({ share }) => share));
  const best = sizes.filter(({ share }) => share === most).map(({ threads }) => threads);
  sentences.push(`Best sizes, at ${percent(most)}: ${best.join(", ")}.`);
  sentences.push(`The largest that launches is ${sizes.at(-1).threads}.`);
  return sentences;
}

function obstacles(limits, block) {
  const sentences = occupancy(limits, block).limiters.map((limiter) => obstacle(limits, block, limiter));
  const [largest, registers] = [launchingSizes(limits, block).at(-1), cap(limits, block, "registers", 1)];
  const remedies = [];
  if (largest) remedies.push(`launch at most ${largest.threads} threads per block`);
  if (registers != null) {
    const ways = `\`__launch_bounds__(${block.threads})\` or \`-maxrregcount=${registers}\``;
    remedies.push(`cap the kernel at ${registers} registers with ${ways}`);
  }
  if (remedies.length > 0) sentences.push(`To fit, ${remedies.join(", or ")}.`);
  return sentences;
}

function obstacle(limits, block, limiter) {
  const { threads, registers, shared_bytes, barriers } = block;
  if (limiter === "registers" && registers > limits.max_registers_per_thread)
    return `A thread may have ${limits.max_registers_per_thread} registers, not ${registers}.`;
  if (limiter === "registers") {
    const taken = `${threads} threads of ${registers} registers take ${registersAtLaunch(limits, block)} after rounding`;
    return `${taken}, and a block may have ${limits.max_registers_per_block} ("too many resources requested for launch").`;
  }
  if (limiter === "shared_memory")
    return `A block may have ${limits.max_shared_per_block} bytes of shared memory, not ${shared_bytes}.`;
  if (limiter === "barriers") return `An SM has fewer than ${barriers} barriers.`;
  return `A block may have ${limits.max_threads_per_block} threads, not ${threads}.`;
}
