// Pause, resume, cancel and retry.

import { post, report } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { prose } from "./parts.js";

const BUSY = { pause: "Pausing…", resume: "Resuming…", cancel: "Cancelling…", retry: "Retrying…" };
let pending = null;

/** Resolves to whether `confirm` was pressed. */
function ask(title, text, dismiss, confirm) {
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
    try {
      await post("control", { name: summary.name, id: summary.id, action, ...query });
    } catch (error) {
      ask(`Could not ${action}`, error.message, "Close");
    }
    pending = null;
    dispatchEvent(new Event("refresh"));
  }
  const text = mine && pending.action === action ? BUSY[action] : label;
  return h("button", { type: "button", "data-key": key, "aria-disabled": mine && "true", onclick }, text);
}

const viewOnly = () => h("span.muted", { title: "These credentials can only read." }, "View only");

export function experimentButtons({ summary, may_control }) {
  if (report || !may_control) return !report && viewOnly();
  const { name, state, ended, retryable } = summary;
  const text = "Its running trials end, and no more start. The results stay.";
  const question = [`Cancel ${name}?`, text, "Keep it", "Cancel experiment"];
  return [
    retryable > 0 && state !== "cancelled" && button(summary, "retry", `Retry ${count(retryable, "trial")}`),
    state === "running" && button(summary, "pause", "Pause", { key: "toggle" }),
    state === "paused" && button(summary, "resume", "Resume", { key: "toggle" }),
    !ended && button(summary, "cancel", "Cancel", { question }),
  ];
}

export function trialButtons({ summary, may_control, trial, ended }) {
  if (report || !may_control) return !report && viewOnly();
  const text = "It runs again from its start, and the new result replaces this one.";
  const question = trial.state !== "failed" && [
    `Retry trial ${trial.number}?`,
    text,
    "Keep it",
    "Retry trial",
  ];
  return ended && button(summary, "retry", "Retry", { question, query: { trial: trial.number } });
}
