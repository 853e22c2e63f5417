// Where the data comes from: the dashboard's server, or the report file itself.

export const report = JSON.parse(document.getElementById("report")?.textContent ?? "null");

const [PATIENCE_MS, LONG_PATIENCE_MS] = [30_000, 600_000];

/** `kind` is away, refused, missing or failed from the server; or offline, stalled or locked if it sent no answer. */
export class Trouble extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

export const stalled = () =>
  new Trouble("stalled", "The connection has stalled, or the dashboard or its broker is busy.");

export const url = (route, query) => `api/${route}?${new URLSearchParams(query)}`;

/** It is given up after `patience` milliseconds in which nothing has arrived. */
async function request(route, query, method, patience) {
  const connection = new AbortController();
  let response, timer;
  let text = "";
  const heard = () => {
    clearTimeout(timer);
    timer = setTimeout(() => connection.abort(), patience);
  };
  try {
    heard();
    response = await fetch(url(route, query), { method, signal: connection.signal });
    const pieces = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece = await pieces.read(); !piece.done; piece = await pieces.read()) {
      text += piece.value;
      heard();
    }
  } catch {
    throw connection.signal.aborted
      ? stalled()
      : new Trouble("offline", "Is `hpod dashboard` still running?");
  } finally {
    clearTimeout(timer);
  }
  if (!response.headers.get("content-type")?.includes("json")) {
    throw new Trouble(response.status === 401 ? "locked" : "failed", text);
  }
  const answer = JSON.parse(text);
  if (!response.ok) throw new Trouble(answer.kind, answer.message);
  return answer;
}

const BUILT_IN = {
  experiment: () => report.experiment,
  fleet: () => report.fleet,
  log: ({ trial }) => report.logs[trial],
  curves: ({ metric, trials }) => ({
    lines: trials.map((number) => {
      const found = report.trials[number].curves.find((each) => each.metric === metric);
      return { number, x: found?.x ?? [], y: found?.y ?? [] };
    }),
  }),
  trial({ trial }) {
    if (report.trials[trial]) return report.trials[trial];
    const folder = `trial_${String(trial).padStart(5, "0")}`;
    throw new Trouble(
      "missing",
      `A report has pages for 200 trials at most. See \`${folder}\` in the export.`,
    );
  },
};

export const hasDetails = (number) => !report || number in report.trials;
export const get = async (route, query = {}, { patient = false } = {}) =>
  report ? BUILT_IN[route](query) : request(route, query, "GET", patient ? LONG_PATIENCE_MS : PATIENCE_MS);
export const post = (route, query) => request(route, query, "POST", 4 * PATIENCE_MS);
