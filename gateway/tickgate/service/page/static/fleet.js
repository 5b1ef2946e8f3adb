// A hub's gateways, worst first. The status brings the first few, and the hub is asked for a search or for more.

import { ask } from "./link.js";
import { keepList, make, part, say } from "./parts.js";
import { count, dotted, plural, spellAge, spellSpan } from "./words.js";

const FIRST_ROWS = 10, MORE_ROWS = 100, OLD_S = 300, OLD_REPORT_S = 900, PATIENCE_MS = 8000;
const CONNECTIONS = { online: "still connected", offline: "connection lost", stopped: "was stopped" };

let newest = null, rows = FIRST_ROWS, request = null;

function notesOn({ state, connection, problem, sources_down: down, lag_s: lagS, age_s: ageS, report_age_s: reportAgeS }) {
  return dotted(
    ["silent", "offline"].includes(state) && CONNECTIONS[connection],
    problem || (down && `${plural(down, "source")} down`),
    lagS > OLD_S && `records ${spellSpan(lagS)} old`,
    lagS < -OLD_S && `clock ${spellSpan(-lagS)} ahead`,
    reportAgeS > ageS + OLD_REPORT_S && `health as of ${spellAge(reportAgeS)}`,
  );
}

function createGateway() {
  const name = make("h3"), badge = make("span", "badge"), notes = make("p", "reason");
  const facts = ["heard", "version", "problems", "backlog"].map((kind) => make("span", kind));
  const element = make("li", "", name, badge, make("p", "facts quiet", ...facts), notes);
  return {
    element,
    update(gateway) {
      const { version, problems, backlog } = gateway;
      element.dataset.state = gateway.state;
      say(name, gateway.name);
      say(badge, gateway.state);
      say(notes, notesOn(gateway));
      [
        `Heard ${spellAge(gateway.age_s)}`,
        version === null ? "" : `v${version}`,
        problems === null ? "health not told" : problems ? plural(problems, "problem") : "no problems",
        backlog === null ? "" : `${count(backlog)} waiting`,
      ].forEach((text, at) => say(facts[at], text));
    },
  };
}

function draw({ gateways, found, total }) {
  const shown = gateways.slice(0, rows);
  keepList(part("gateways"), shown.map((each) => [JSON.stringify([each.source, each.name]), each]), createGateway);
  const none = total ? "No gateway has that in its name, state or version." : "No gateway has been heard yet.";
  say(part("fleet-found"), found ? (shown.length < total ? `Showing ${count(shown.length)} of ${count(found)}` : "") : none);
  part("fleet-more").hidden = shown.length === found;
}

async function refresh() {
  const search = part("fleet-search").value.trim();
  request?.abort();
  request = null;
  if (!search && rows === FIRST_ROWS) return draw(newest);
  const own = (request = new AbortController()), patience = setTimeout(() => own.abort(), PATIENCE_MS);
  const answer = await ask(`api/fleet?${new URLSearchParams({ search, limit: rows })}`, own.signal).catch(() => null);
  clearTimeout(patience);
  if (request !== own) return;
  request = null;
  if (answer) return draw(answer);
  keepList(part("gateways"), [], createGateway); // Old rows would pass for live ones.
  say(part("fleet-found"), "The hub did not answer. Asking again…");
}

part("fleet-search").addEventListener("input", () => {
  rows = FIRST_ROWS;
  refresh();
});
part("fleet-more").addEventListener("click", () => {
  rows += MORE_ROWS;
  refresh();
});

export function showFleet({ fleet }) {
  part("fleet-part").hidden = !fleet;
  if (!(newest = fleet)) return;
  const counts = Object.entries(fleet.states).filter(([, some]) => some);
  keepList(part("fleet-states"), counts, (state) => {
    const element = make("span", "badge");
    element.dataset.state = state;
    return { element, update: (some) => say(element, `${count(some)} ${state === "problem" ? "with problems" : state}`) };
  });
  if (!request) refresh();
}
