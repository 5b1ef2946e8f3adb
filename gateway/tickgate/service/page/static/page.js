// Puts the parts of the page together.

import { showChart } from "./charts.js";
import { showFaults } from "./faults.js";
import { showFleet } from "./fleet.js";
import { showGraph } from "./graph.js";
import { follow } from "./link.js";
import { showOutputs } from "./outputs.js";
import { part, say } from "./parts.js";
import { Past } from "./plot.js";
import { showDoubt, showSummary } from "./summary.js";
import { showSinks } from "./sinks.js";
import { showValues } from "./values.js";
import { dotted, spellSize, spellSpan } from "./words.js";

const past = new Past();

function show(status, history) {
  if (history) past.load(history, status.uptime_s);
  for (const id of ["values-part", "side", "graph-part"]) part(id).hidden = false;
  say(part("name"), status.gateway);
  say(part("facts"), dotted(
    `Up ${spellSpan(status.uptime_s)}`,
    `${spellSize(status.memory.resident_bytes)} of memory`,
    status.simulated && "simulated devices",
    !status.clock_synced && "clock not synced",
  ));
  showSummary(status);
  showFleet(status);
  showOutputs(status);
  showValues(status, past);
  showSinks(status);
  showFaults(status);
  showGraph(status);
  showChart(status);
  document.body.classList.remove("not-live");
}

function doubt(ageS, failure) {
  document.body.classList.add("not-live");
  showDoubt(ageS, failure);
}

part("sign-in").href = location.origin + location.pathname; // Without a token that the address may hold.
follow(show, doubt);
