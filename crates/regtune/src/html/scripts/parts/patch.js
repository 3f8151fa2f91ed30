// The patch, coloured as a diff, to copy or to save.

import { folded, scrolling, withCode } from "scripts/parts/basics.js";
import { copyButton, keepLineEndsIn } from "scripts/parts/copying.js";
import { html, nothing } from "vendor/lit-html.js";

const MOST_OPEN_LINES = 500;

/** `comparison` says what the patched program was compared on, if it was run. */
export function patchCard(patch, comparison) {
  if (!patch) return nothing;
  keepLineEndsIn(".diff");
  const lines = patch.diff.replace(/\n$/, "").split("\n");
  const listing = () =>
    html`<div class="listing">
      ${scrolling("The patch", html`<pre class="diff">${lines.map(line)}</pre>`)}
    </div>`;
  return html`<section class="card patch">
    <h2>Patch</h2>
    ${taking(patch)}
    ${lines.length > MOST_OPEN_LINES ? folded(`Its ${lines.length} lines`, listing) : listing()}
    ${comparison ? html`<p>${withCode(comparison)}</p>` : nothing}
  </section>`;
}

function taking({ diff, name, command }) {
  // Bytes that are not UTF-8 were replaced in the report, so this copy would not apply.
  if (diff.includes("\ufffd"))
    return html`<p>The source is not UTF-8, so use the file that <code>--patch</code> writes.</p>`;
  const address = URL.createObjectURL(new Blob([diff], { type: "text/x-diff" }));
  return html`<div class="toolbar">
      <a class="action" href=${address} download=${name}>Save ${name}</a>
      ${copyButton("Copy the patch", diff)}
    </div>
    <p>Apply it with <code>${command}</code></p>`;
}

function line(text, index, lines) {
  const isFile = (at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ");
  const kind =
    isFile(index) || isFile(index - 1) ? "file" : { "+": "added", "-": "removed", "@": "hunk" }[text[0]];
  return html`<span class=${kind ?? ""}>${text + "\n"}</span>`;
}
