// Pause, resume, cancel and retry.

import { post, report } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { prose } from "./parts.js";

const BUSY = { pause: "Pausing…", resume: "Resuming…", cancel: "Cancelling…", retry: "Retrying…" };
// The next button may take the place of the one that was pressed, and must not get a second click's press.
const REST_MS = 1200;
let pending = null;

/** Resolves to whether `confirm` was pressed. */
export function ask(title, text, dismiss, confirm) {
  const button = (name, value, label) => h(name, { onclick: () => dialog.close(value) }, label);
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("h2", null, title),
    h("p", null, prose(text)),
    h("div.actions", null, button("button", "", dismiss), confirm && button("button.danger", "yes", confirm)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

// The buttons are never `disabled`, which would drop the keyboard's focus.
function button(summary, action, label, { question, key = action, query } = {}) {
  const mine = pending?.id === summary.id;
  async function onclick() {
    if (pending?.id === summary.id || (question && !(await ask(...question)))) return;
    pending = { id: summary.id, action };
    dispatchEvent(new Event("options"));
    const rested = new Promise((resolve) => setTimeout(resolve, REST_MS));
    try {
      await post("control", { name: summary.name, id: summary.id, action, ...query });
    } catch (error) {
      ask(`Could not ${action}`, error.message, "Close");
    }
    dispatchEvent(new Event("refresh"));
    await rested;
    pending = null;
    dispatchEvent(new Event("options"));
  }
  const text = mine && pending.action === action ? BUSY[action] : label;
  return h("button", { type: "button", "data-key": key, "aria-disabled": mine && "true", onclick }, text);
}

function retryQuestion(what, effect, command) {
  const code = `It uses the stored code, so edits to your files are left out. \`${command}\` takes those in.`;
  return [`Retry ${what}?`, `${effect} ${code}`, "Not now", "Retry with the stored code"];
}

const viewOnly = () => h("span.muted", { title: "These credentials can only read." }, "View only");

export function experimentButtons({ summary, may_control }) {
  if (report || !may_control) return !report && viewOnly();
  const { name, state, ended, retryable } = summary;
  const text = "Its running trials end, and no more start. The results stay.";
  const question = [`Cancel ${name}?`, text, "Keep it", "Cancel experiment"];
  const failed = count(retryable, "trial");
  const retry = retryQuestion(failed, "A retry runs a trial again from its start.", `hpod retry ${name}`);
  return [
    retryable > 0 &&
      state !== "cancelled" &&
      button(summary, "retry", `Retry ${failed}`, { question: retry }),
    state === "running" && button(summary, "pause", "Pause", { key: "toggle" }),
    state === "paused" && button(summary, "resume", "Resume", { key: "toggle" }),
    !ended && button(summary, "cancel", "Cancel", { question }),
  ];
}

export function trialButtons({ summary, may_control, trial, ended }) {
  if (report || !may_control) return !report && viewOnly();
  const text = "It runs again from its start, and the new result replaces this one.";
  const question = retryQuestion(`trial ${trial.number}`, text, `hpod retry ${summary.name} ${trial.number}`);
  return ended && button(summary, "retry", "Retry", { question, query: { trial: trial.number } });
}
