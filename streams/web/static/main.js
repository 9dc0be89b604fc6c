// Where the data comes from, and what the address says to show.

const REFRESH_SECONDS = 15;
let overview = JSON.parse(byId("data").textContent), drawn, unreachable = false;
const saved = overview?.state === "saved";

const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const go = (to) => (location.hash = new URLSearchParams(to));
const saving = (cluster) => cluster.savings?.saving_per_hour ?? 0;
const shownCluster = () => overview?.clusters.find((it) => it.name === place().cluster)
  ?? overview?.clusters.toSorted((a, b) => saving(b) - saving(a))[0];

async function ask(path) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}`, { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  byId("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).detail);
  return response.json();
}

async function detailOf(cluster, row) {
  if (!saved) return ask(`workloads/${[cluster.name, row.namespace, row.kind, row.name].map(encodeURIComponent).join("/")}`);
  if (document.readyState === "loading") await new Promise((done) => addEventListener("DOMContentLoaded", done));
  const blocks = document.querySelectorAll(`script[data-cluster="${overview.clusters.indexOf(cluster)}"]`);
  const block = [...blocks].findLast((it) => it.dataset.first <= row.number);
  const packed = new Blob([Uint8Array.from(atob(block.textContent), (c) => c.charCodeAt(0))]);
  const details = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return details[row.number - block.dataset.first];
}

function showAge() {
  const cluster = shownCluster(), locked = !byId("login").hidden;
  filled(byId("age"), { title: "While data flows and nothing changes, the advice is renewed every 30 minutes." }, [cluster?.time && `Advice on data from ${ago(cluster.time)}`]);
  fill("notices", [
    locked && sessionStorage.getItem("token") && "The server refused that token.",
    unreachable && !locked && "The server does not answer, so this page is no longer kept up to date.",
    overview?.state === "cut off" && "The server has lost contact with Kafka, so newer advice may exist.",
    overview?.state === "loading" && "The server is still reading the topics, so this page is incomplete.",
    overview && overview.state !== "loading" && !cluster && "There is no advice yet. Send usage samples and Kubernetes objects.",
    cluster?.valid_until && seconds(cluster.valid_until) < Date.now() / 1000 && `This advice expired ${ago(cluster.valid_until)}; do not act on it without newer data.`,
  ].filter(Boolean).map((text) => h("p", { class: "notice" }, text)));
}

function showCluster() {
  const cluster = (drawn = shownCluster());
  showAge();
  byId("advice").hidden = byId("cluster").hidden = byId("nav").hidden = !cluster;
  if (!cluster) return;
  const firing = cluster.alerts.filter((alert) => alert.status === "firing");
  document.title = `${spelled(cluster.name)} · kubetide`;
  fill("cluster", overview.clusters.map((it) => h("option", { value: it.name, selected: it === cluster }, it.name)));
  fill("nav", jump("workloads", "Workloads"), jump("drains", "Drains"), jump("scale-up", "Scale-up"), jump("costs", "Costs"),
    jump("alerts", "Alerts ", firing.length > 0 && h("span", { class: "badge", "data-word": firing[0].severity }, figure(firing.length))));
  fill("summary", h("div", { class: "columns" }, savingsCard(cluster), stepsCard(cluster)));
  showWorkloads(cluster);
  fill("rest", [drainsCard, scaleUpCard, costsCard, alertsCard, rejectedCard].map((section) => section(cluster)));
}

async function showChosenWorkload() {
  const cluster = shownCluster(), row = cluster?.rows.find((it) => it.id === place().workload);
  if (!row) return byId("detail").close();
  const body = await detailOf(cluster, row).then(explanation, (error) => faint(`This workload could not be loaded: ${error.message}`));
  if (row.id === place().workload) showDetail(row, body);
}

async function refresh() {
  try {
    const first = !overview;
    [overview, unreachable] = [await ask("overview"), false];
    showCluster();
    if (first) showChosenWorkload();
  } catch {
    unreachable = true;
    showAge();
  }
}

// Redrawing would take the selection or an open list from under the reader.
const busy = () => document.hidden || byId("detail").open || !getSelection().isCollapsed || document.querySelector("select:focus:hover, #login:not([hidden])");

for (const id of ["search", "verdict"]) byId(id).addEventListener("input", () => { firstRows.delete("workloads"); showWorkloads(shownCluster()); });
byId("cluster").addEventListener("change", ({ target }) => { firstRows.clear(); go({ cluster: target.value }); });
byId("detail").addEventListener("close", () => place().workload && go({ cluster: shownCluster().name }));
byId("detail").addEventListener("mousedown", ({ target, currentTarget }) => target === currentTarget && target.close());
byId("login").addEventListener("submit", (event) => { event.preventDefault(); sessionStorage.setItem("token", byId("token").value.trim()); refresh(); });
addEventListener("hashchange", () => {
  if (drawn !== shownCluster()) showCluster();
  showChosenWorkload();
});

if (overview) {
  showCluster();
  showChosenWorkload();
} else refresh();
setInterval(() => (saved || busy() ? showAge() : refresh()), REFRESH_SECONDS * 1000);
