// The page of `occupancy`. All that it says follows the calculator's inputs, its headline too.

import { answer } from "scripts/advice.js";
import { basis } from "scripts/parts/basics.js";
import { calculator } from "scripts/parts/calculator.js";
import { architectures } from "scripts/start.js";
import { html } from "vendor/lit-html.js";

export function page({ launch, advice }) {
  const heading = document.querySelector("h1");
  const first = heading.textContent;
  const retitle = (block, isFirst) => {
    if (!block) heading.textContent = "An input cannot be read.";
    else heading.textContent = isFirst ? first : answer(architectures.get(block.arch), block);
    document.title = `regtune occupancy: ${heading.textContent}`;
  };
  return html`
    <section class="card">
      <h2>Calculator ${basis("predicted")}</h2>
      ${calculator(launch, { firstAdvice: advice, onChange: retitle })}
      <p class="muted">
        More occupancy is not always faster, because fewer registers can mean spills.
        <code>regtune tune</code> times the choices on a GPU.
      </p>
    </section>
  `;
}
