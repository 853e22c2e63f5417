// A trial's output. It follows the end until the reader scrolls up.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { card, prose } from "./parts.js";

const MOST_CHARACTERS = 400_000;
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** As a terminal leaves it: without colours, and with only the last state of a progress bar. */
const settle = (line) => line.replace(ESCAPES, "").split("\r").findLast(Boolean) ?? "";

export class Log {
  constructor(name, trial) {
    this.query = { name, trial, attempt: 0, offset: 0, at_line_start: 1 };
    [this.lines, this.last] = [new Text(), new Text()];
    this.screen = h(
      "pre.log",
      { tabindex: 0, role: "region", "aria-label": "Output" },
      this.lines,
      this.last,
    );
    this.card = card("log", "Output", this.screen);
    this.decoder = new TextDecoder();
    this.unshown = "";
  }

  async load() {
    const { bytes, unfinished, cut, attempt, offset, at_line_start } = await get("log", this.query);
    Object.assign(this.query, { attempt, offset, at_line_start: +at_line_start });
    const text = this.decoder.decode(
      Uint8Array.from(atob(bytes), (each) => each.charCodeAt(0)),
      { stream: true },
    );
    if (cut) [this.lines.data, this.unshown, this.cut] = ["", "", true];
    this.unshown += text;
    this.unfinished = unfinished;
  }

  draw() {
    const { screen, lines, last } = this;
    const following = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 30;
    const whole = this.unshown.split("\n");
    // The unfinished line is kept, less what a carriage return has overwritten.
    const open = whole.pop();
    this.unshown = open
      .slice(Math.max(0, open.replace(/\r+$/, "").lastIndexOf("\r")))
      .slice(-MOST_CHARACTERS);
    lines.appendData(whole.map((line) => `${settle(line)}\n`).join(""));
    const end = settle(this.unshown) + this.unfinished;
    if (last.data !== end) last.data = end;
    if (lines.length > MOST_CHARACTERS) {
      lines.deleteData(0, lines.length - MOST_CHARACTERS);
      this.cut = true;
    }
    screen.hidden = !lines.length && !last.length;
    if (following) screen.scrollTop = screen.scrollHeight;
    const command = `hpod logs ${this.query.name} ${this.query.trial}`;
    fill(
      this.card.note,
      screen.hidden && "It has printed nothing.",
      this.cut && h("span", null, prose(`This is the end of the output. \`${command}\` prints the rest.`)),
    );
  }
}
