// The occupancy model of regtune-core, for live inputs. The limits come from the library's own
// table, and tests/html/calculator.test.js holds the answers equal to the library's.

export const WARP_SIZE = 32;

const roundUp = (value, unit) => Math.ceil(value / unit) * unit;
const fit = (space, size) => Math.floor(space / size);

/** `allowed` has the blocks that each resource would allow by itself. One that is not used is absent. */
export function occupancy(limits, block) {
  const warps = Math.ceil(block.threads / WARP_SIZE);
  const allowed = Object.entries({
    registers: byRegisters(limits, block, warps),
    shared_memory: bySharedMemory(limits, block),
    warps: block.threads <= limits.max_threads_per_block ? fit(limits.max_warps_per_sm, warps) : 0,
    blocks: limits.max_blocks_per_sm,
    barriers: limits.barriers_per_sm && block.barriers ? fit(limits.barriers_per_sm, block.barriers) : null,
  }).filter(([, blocks]) => blocks !== null);
  const resident = Math.min(...allowed.map(([, blocks]) => blocks));
  return {
    blocks_per_sm: resident,
    warps_per_sm: resident * warps,
    occupancy: (resident * warps) / limits.max_warps_per_sm,
    limiters: allowed.filter(([, blocks]) => blocks === resident).map(([limiter]) => limiter),
    allowed,
  };
}

/** What a warp is given, or on 1.x a block, and what the launch check counts for the block. */
function registerUse(limits, { threads, registers }) {
  const perBlock = limits.allocates_registers_per_block;
  const checkedWarps = roundUp(Math.ceil(threads / WARP_SIZE), limits.launch_warp_step);
  const allocated = roundUp(registers * WARP_SIZE * (perBlock ? checkedWarps : 1), limits.register_unit);
  return { allocated, atLaunch: perBlock ? allocated : allocated * checkedWarps };
}

export const registersAtLaunch = (limits, block) => registerUse(limits, block).atLaunch;

function byRegisters(limits, block, warps) {
  if (block.registers === 0) return null;
  const { allocated, atLaunch } = registerUse(limits, block);
  if (block.registers > limits.max_registers_per_thread || atLaunch > limits.max_registers_per_block)
    return 0;
  const fitting = fit(limits.registers_per_sm, allocated);
  return limits.allocates_registers_per_block ? fitting : fit(fitting - (fitting % limits.warp_step), warps);
}

function bySharedMemory(limits, { shared_bytes, carveout_percent }) {
  const allocated = roundUp(shared_bytes + limits.reserved_shared_per_block, limits.shared_unit);
  if (allocated === 0) return null;
  if (shared_bytes > limits.max_shared_per_block) return 0;
  // A preference is rounded up to a size that exists, and grows until one block fits.
  const percent = (limits.has_carveout_preference ? carveout_percent : null) ?? 100;
  const wanted = Math.max(fit(limits.shared_per_sm * percent, 100), allocated);
  const size = limits.carveouts_kib.map((kib) => kib * 1024).find((size) => size >= wanted);
  return fit(size ?? limits.shared_per_sm, allocated);
}

/** The corners of the occupancy curve while `field` runs up to `last`. It steps only after multiples of `unit`. */
export function steps(limits, block, field, unit, last) {
  const corners = [];
  for (let x = 0; x < last; x += unit) {
    const end = Math.min(x + unit, last);
    const y = occupancy(limits, { ...block, [field]: end }).occupancy;
    if (corners.at(-1)?.y === y) corners.at(-1).x = end;
    else corners.push({ x, y }, { x: end, y });
  }
  return corners;
}
