// Where the data comes from: the dashboard's server, or the report file itself.

export const report = JSON.parse(document.getElementById("report")?.textContent ?? "null");

/** `kind` is away, refused, missing or failed from the server; or offline or locked if it sent no answer. */
export class Trouble extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

export const url = (route, query) => `api/${route}?${new URLSearchParams(query)}`;

async function request(route, query, method) {
  let response, text;
  try {
    response = await fetch(url(route, query), { method });
    text = await response.text();
  } catch {
    throw new Trouble("offline", "Is `hpod dashboard` still running?");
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
export const get = async (route, query = {}) =>
  report ? BUILT_IN[route](query) : request(route, query, "GET");
export const post = (route, query) => request(route, query, "POST");
