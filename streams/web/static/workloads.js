// The table of workloads, and the panel that explains one.

const VERDICTS = ["grow", "shrink", "no patch", "keep", "no advice"];
const sorting = { column: "Frees a month", descending: true };

function workloadRow([namespace, kind, name, verdict, note, count, newCount, cpu, newCpu, memory, newMemory, cost, saving], number) {
  const id = `${namespace}/${kind}/${name}`;
  return { number, id, words: id.toLowerCase(), namespace, kind, name, verdict, note, count, newCount, cpu, newCpu, memory, newMemory, cost, saving };
}

const order = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const urgency = (a, b) => VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict) || b.cost - a.cost || order(a.id, b.id);

function change(now, then, format) {
  if (now === then) return now != null && format(now);
  return [h("span", { class: "faint" }, now == null ? "none" : format(now), " → "), h("b", { class: then > now ? "more" : "good" }, format(then))];
}

function workloadColumns(currency) {
  const price = (perHour) => perHour != null && monthly(perHour, currency);
  const name = (row) => h("button", { class: "plain" }, h("span", { class: "faint" }, `${row.namespace}/`), h("b", {}, row.name),
    row.kind !== "Deployment" && h("span", { class: "faint small" }, ` ${row.kind}`));
  return [
    { label: "Workload", kind: "name", key: (row) => `${row.namespace}/${row.name}`, cell: name },
    { label: "Advice", kind: "tight", key: (row) => VERDICTS.indexOf(row.verdict), cell: (row) => badge(row.verdict) },
    { label: "Replicas", kind: "number", key: (row) => row.count, cell: (row) => [row.note && h("span", { class: "faint small" }, `(${row.note}) `), change(row.count, row.newCount, figure)] },
    { label: "CPU a pod", kind: "number", key: (row) => row.cpu, cell: (row) => change(row.cpu, row.newCpu, cpuText) },
    { label: "Memory a pod", kind: "number", key: (row) => row.memory, cell: (row) => change(row.memory, row.newMemory, memoryText) },
    { label: "Costs a month", kind: "number", key: (row) => row.cost, cell: (row) => price(row.cost) },
    { label: "Frees a month", kind: "number", key: (row) => row.saving, cell: (row) => price(row.saving) },
  ];
}

function showWorkloads(cluster) {
  const all = (cluster.rows ??= cluster.workloads.map(workloadRow)), verdict = byId("verdict").value;
  const terms = byId("search").value.toLowerCase().split(/\s+/);
  const found = all.filter((row) => terms.every((term) => row.words.includes(term)));
  const option = (value, label, count) => h("option", { value, selected: value === verdict }, `${label} (${figure(count)})`);
  fill("verdict", option("", "all", found.length), VERDICTS.map((it) => option(it, it, found.filter((row) => row.verdict === it).length)));

  const columns = workloadColumns((cluster.costs ?? cluster.savings)?.currency);
  for (const column of columns) {
    const chosen = column.label === sorting.column;
    const click = () => {
      Object.assign(sorting, { column: column.label, descending: chosen ? !sorting.descending : column.kind === "number" });
      firstRows.delete("workloads");
      showWorkloads(cluster);
      byId("rows").querySelector("[aria-sort] button").focus();
    };
    column.order = chosen && (sorting.descending ? "descending" : "ascending");
    column.head = () => h("button", { class: "plain", click }, column.label);
  }
  const { key } = columns.find((column) => column.order);
  const rows = found.filter((row) => !verdict || row.verdict === verdict).map((row) => [key(row) ?? 0, row])
    .sort(([a, first], [b, second]) => (sorting.descending ? order(b, a) : order(a, b)) || urgency(first, second))
    .map(([, row]) => row);
  fill("rows", table("workloads", columns, rows, { size: 25, click: (row) => go({ cluster: cluster.name, workload: row.id }) })
    || faint(all.length ? "No workload matches." : "No workloads yet."),
    rows.length > 0 && h("p", { class: "faint small pager" }, "Open a row for its plots, reasons and patch. Its changes are safe together, and what it frees includes the idle room of the nodes that would go."));
}

function showDetail(row, body) {
  const dialog = fill("detail", h("div", { class: "stack" },
    h("div", { class: "heading" }, h("h2", { id: "detail-title" }, row.id, " ", badge(row.verdict)), h("button", { click: () => byId("detail").close() }, "Close")), body));
  if (!dialog.open) dialog.showModal();
}

function explanation({ replicas, resources, patch }) {
  const expiry = [replicas, resources].filter(Boolean).map((message) => message.valid_until).sort((a, b) => seconds(a) - seconds(b))[0];
  return [
    seconds(expiry) < Date.now() / 1000 && h("p", { class: "notice" }, `This advice expired ${ago(expiry)}; do not act on it.`),
    replicas && h("section", { class: "stack" }, h("h3", {}, "Replicas, at today's requests"), h("p", {}, prose(replicas.reason)), demandPlot(replicas, resources?.demand), autoscaling(replicas)),
    resources && h("section", { class: "stack" }, h("h3", {}, "Requests, at today's count"), h("p", {}, prose(resources.reason)), resources.containers.map(containerPlots)),
    h("section", { class: "stack" }, patch ? [
      h("div", { class: "heading" }, h("h3", {}, "Patch"), copyButton("Copy kubectl command", patch.command), copyButton("Copy YAML", patch.document)),
      replicas?.patch && resources?.patch && faint("It changes the count and the requests together, so its figures can differ from each target alone."),
      h("pre", { tabindex: 0 }, patch.document),
    ] : [h("h3", {}, "Patch"), faint("There is nothing to apply.")]),
  ];
}

function autoscaling({ live_target: live, suggested_hpa: hpa }) {
  return live != null && faint(`An autoscaler should run ${counted(live, "pod")} now.`,
    hpa && ` An HPA would suit it at ${hpa.min_replicas} to ${counted(hpa.max_replicas, "pod")} and ${hpa.cpu_utilization}% CPU.`);
}

function demandPlot(replicas, demand) {
  if (!demand) return null;
  const start = seconds(demand.start), step = demand.step_seconds;
  const level = (label, kind, count) => ({ label, kind, value: count * demand.pod_request_millicores, text: counted(count ?? 0, "pod") });
  return plot("CPU of all pods together", cpuText, [
    { label: "usage", kind: "usage", points: stepped(start, step, demand.usage_millicores) },
    { label: "forecast", kind: "forecast", points: stepped(start + step * demand.usage_millicores.length, step, demand.forecast_millicores) },
  ], [level("request", "request", replicas.current), level("target", "target", replicas.target), level("uncapped target", "uncapped", replicas.uncapped_target)]);
}

function containerPlots(container) {
  const { usage, current, target, uncapped_target: uncapped, patched } = container;
  const resource = (title, field, format) => plot(`${container.name}: ${title}`, format,
    [{ label: "usage", kind: "usage", points: stepped(seconds(usage.start), usage.step_seconds, usage[field]) }], [
      { label: "request", kind: "request", value: current[field] },
      { label: "target", kind: "target", value: target?.[field] },
      { label: "uncapped target", kind: "uncapped", value: uncapped?.[field] },
      { label: "in the patch", kind: "patched", value: ![target?.[field], current[field]].includes(patched?.[field]) && patched?.[field] },
    ]);
  return usage && h("div", { class: "columns" },
    resource("CPU of the average pod", "cpu_millicores", cpuText), resource("memory of the hungriest pod", "memory_bytes", memoryText));
}
