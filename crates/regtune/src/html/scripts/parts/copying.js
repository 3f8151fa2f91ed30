// Text that must reach the clipboard exactly: by a button, or selected by hand.

import { stateful } from "scripts/parts/basics.js";
import { html } from "vendor/lit-html.js";

export const copyButton = (label, text) =>
  stateful({ outcome: "" }, ({ outcome }, update) => {
    const copy = async () =>
      update({ outcome: (await write(text)) ? "Copied" : "The browser refused to copy" });
    return html`<button class="action" @click=${copy} @blur=${() => update({ outcome: "" })}>${label}</button>
      <span class="muted" aria-live="polite">${outcome}</span>`;
  });

async function write(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that is served without HTTPS has only the older way.
    const fill = (event) => replaceCopied(event, text);
    window.addEventListener("copy", fill);
    const isDone = document.execCommand("copy");
    window.removeEventListener("copy", fill);
    return isDone;
  }
}

function replaceCopied(event, text) {
  event.clipboardData.setData("text/plain", text);
  event.preventDefault();
}

/** Browsers drop the last line break of a selection, and `patch` refuses a diff without it. */
export function keepLineEndsIn(selector) {
  document.addEventListener("copy", (event) => {
    const [element, selection] = [document.querySelector(selector), getSelection()];
    if (!element || selection.rangeCount !== 1) return;
    const range = selection.getRangeAt(0);
    const [start, end] = [
      offsetIn(element, range.startContainer, range.startOffset),
      offsetIn(element, range.endContainer, range.endOffset),
    ];
    const selected = element.textContent.slice(start, end);
    const isOnlyThis = selected.trim() === range.toString().trim();
    if (!isOnlyThis || !selected.includes("\n")) return;
    const lineEnd = selected.endsWith("\n") ? null : element.textContent.slice(end).match(/^\r?\n/);
    replaceCopied(event, selected + (lineEnd?.[0] ?? ""));
  });
}

/** How much of the element's text comes before a point in the document. */
function offsetIn(element, node, offset) {
  const before = new Range();
  before.selectNodeContents(element);
  if (before.comparePoint(node, offset) <= 0) before.setEnd(node, offset);
  return before.toString().length;
}
