// The cards of one cluster, but for its workloads.

function savingsCard({ savings, scale_up: plan }) {
  if (!savings?.cost_per_hour) return card("savings", "Savings", faint("Savings need the cluster's nodes and pods on the objects topic."));
  const { cost_per_hour: today, saving_per_hour: saving, currency } = savings;
  const stages = [
    ["Nodes today", today], ["After drains", savings.after_drains_per_hour],
    ["After replacements", savings.after_repacking_per_hour], ["After sizing", savings.after_sizing_per_hour],
  ].filter(([, value], number, all) => number === 0 || value !== all[number - 1][1]);
  const share = `${figure((100 * Math.abs(saving)) / today)}%`;
  return card("savings", saving < 0 ? "The workloads need more" : "Savings",
    h("p", { class: `big ${saving < 0 ? "more" : "good"}` }, savings.estimated && "≈ ", monthly(Math.abs(saving), currency),
      h("small", {}, ` a month, ${share} ${saving < 0 ? "on top of" : "of"} what the nodes cost`)),
    bars(stages.map(([label, value], number) => ({ label, value, text: monthly(value, currency), tone: number === 0 ? "faint" : number === stages.length - 1 && saving > 0 ? "good" : "" }))),
    h("p", { class: "faint small" }, "Only a node that goes counts as a saving.", plan?.nodes.length > 0 && " The scale-up comes on top.", savings.estimated && " These figures are estimates."));
}

function stepsCard({ steps }) {
  const item = ({ section, text, effect }) => h("li", {}, jump(section, text, effect && [" ", h("b", { class: `effect ${effect.startsWith("saves") ? "good" : "more"}` }, effect)]));
  return card("steps", "Do first", steps.length ? h("ol", {}, steps.map(item)) : faint("Nothing needs doing."));
}

function drainsCard({ drains, replacements }) {
  const move = (pod) => h("p", { class: "small" }, `Step ${pod.step}: ${pod.namespace}/${pod.name}`, pod.destination && ` → ${pod.destination}`, pod.only_replica && " (its only replica)");
  const why = ({ reason, pods, node }) => [prose(reason), pods.length > 0 && folded(`moves of ${node}`, counted(pods.length, "move"), pods.map(move))];
  const saves = { label: "Saves a month", kind: "number tight", cell: (it) => h("span", { class: it.blocked_by ? "faint" : "good" }, monthly(it.saving_per_hour, it.currency)) };
  return card("drains", "Drains",
    table("drains", [
      { label: "Node", kind: "name", cell: (it) => h("b", {}, it.node) },
      { label: "Status", kind: "tight", cell: (it) => badge(it.blocked_by ? "blocked" : "can go") },
      { label: "Why", kind: "wide", cell: why }, saves,
    ], drains) || faint("No node is a candidate."),
    table("replacements", [
      { label: "Replace", kind: "name", cell: (it) => h("b", {}, it.remove.join(", ")) },
      { label: "Why", kind: "wide", cell: (it) => prose(it.reason) }, saves,
    ], replacements));
}

function scaleUpCard({ scale_up: plan }) {
  if (!plan) return card("scale-up", "Scale-up", faint("No pod is waiting for a node."));
  return card("scale-up", "Scale-up", h("p", {}, prose(plan.reason)),
    table("new nodes", [
      { label: "Group", kind: "name", cell: (it) => [h("b", {}, it.group), it.zone && h("span", { class: "faint" }, ` in ${it.zone}`)] },
      { label: "Nodes to add", kind: "number", cell: (it) => [figure(it.count), it.uncapped_count > it.count && ` (${figure(it.uncapped_count)} without its limit)`] },
    ], plan.nodes),
    table("unschedulable", [
      { label: "Fits nowhere", kind: "name", cell: (it) => h("b", {}, `${it.namespace}/${it.name}`) },
      { label: "Why", kind: "wide", cell: (it) => prose(it.reason) },
    ], plan.unschedulable));
}

function costsCard({ costs }) {
  if (!costs) return card("costs", "Costs", faint("Costs need the cluster's nodes on the objects topic."));
  const { currency, hours } = costs, shares = costs.shares.toSorted((a, b) => b[1] - a[1]);
  const rest = shares.splice(8).reduce((sum, [, rate]) => sum + rate, 0);
  const bar = (label, value, tone) => ({ label, value, tone, text: monthly(value, currency) });
  const trace = (label, kind, column) => ({ label, kind, points: hours.flatMap((hour, number) =>
    [...(number && hour[0] - hours[number - 1][0] > HOUR ? [[hour[0] - HOUR, null]] : []), [hour[0], hour[column]]]) });
  return card("costs", "Costs", h("div", { class: "columns" },
    plot("By the hour", (amount) => money(amount, currency), [trace("cluster", "usage", 1), trace("idle", "idle", 2)]),
    h("figure", { class: "stack" }, h("figcaption", {}, `${monthly(costs.per_hour, currency)} a month at the present rate, by namespace`),
      bars([...shares.map(([name, rate]) => bar(name ?? "idle room", rate, name === null && "faint")), ...(rest ? [bar("all others", rest)] : [])]))),
    h("p", { class: "faint small" }, `Prices${costs.estimated ? ", partly estimated" : ""}: ${costs.price_source}`));
}

function alertsCard({ alerts }) {
  return card("alerts", "Alerts", table("alerts", [
    { label: "Status", kind: "tight", cell: (it) => badge(it.status === "firing" ? it.severity : it.status) },
    { label: "Alert", kind: "name", cell: (it) => h("b", {}, it.name) },
    { label: "What to do", kind: "wide", cell: (it) => prose(it.reason) },
  ], alerts) || faint("No alert is firing."));
}

function rejectedCard({ rejected }) {
  return rejected.length > 0 && card("rejected", "Latest rejected input", table("rejected", [
    { label: "Where", kind: "name", cell: (it) => it.place },
    { label: "Why", kind: "wide", cell: (it) => prose(it.reason) },
    { label: "Lost", kind: "number", cell: (it) => figure(it.count) },
  ], rejected));
}
