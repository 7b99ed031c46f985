// Names of classes and files are the user's text: they reach the page only as text nodes.
const $ = (id) => document.getElementById(id);
const COLOURS = ["#0072b2", "#b84f00", "#007a59", "#a8527f", "#8a6100", "#332288", "#882255", "#5f5f1f"];
const UNKNOWN_COLOUR = "#707070";
const FEW_CLIPS = 20;
const POLL_MILLISECONDS = 400;

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());

let model = null;
let latestQuestion = 0;

async function ask(route, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`api/${route}`, { method: body ? "POST" : "GET", headers, body })
    .catch(() => { throw new Error("The server cannot be reached."); });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The server answered ${response.status}.`);
  return answer;
}

function upload(files, fields) {
  const size = files.reduce((sum, file) => sum + file.size, 0);
  if (model && size > model.max_upload) {
    throw new Error(`${bytes(size)} is over the limit of ${bytes(model.max_upload)}.`);
  }
  const form = new FormData();
  for (const [key, value] of Object.entries(fields)) form.append(key, value);
  for (const file of files) form.append("file", file);
  return form;
}

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const row = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
const sentence = (text) => text.replace(/\.?$/, ".");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const clock = (seconds) => {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
};

function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), 3);
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

function complain(id, error) {
  $(id).textContent = error?.message ?? "";
  $(id).hidden = !error;
}

function showModel(latest) {
  model = latest;
  const facts = [counted(model.classes.length, "class", "classes"), model.method, model.backbone];
  $("summary").textContent = [...facts, model.read_only && "read-only"].filter(Boolean).join(" · ");
  const rows = model.classes.map((name) => row(name, String(model.clips[name])));
  $("classes").replaceChildren(...(rows.length ? rows : [row("None yet", "")]));
  $("known").replaceChildren(...model.classes.map((value) => make("option", { value })));
  const parts = ["episodic", "semantic", "retrieval", "statistics"].filter((part) => model.memory[part]);
  const sizes = parts.map((part) => `${part} ${bytes(model.memory[part])}`).join(", ");
  $("memory").textContent = `Memory: ${bytes(model.memory.total)}${parts.length > 1 ? ` (${sizes})` : ""}`;
  $("teach").hidden = $("undo").hidden = model.read_only;
  $("undo").disabled = !model.can_undo;
}

function showPrediction(answer) {
  $("answer").textContent = answer.unknown ? "None of these" : answer.label;
  $("frames").replaceChildren(
    ...answer.frames.map((src, number) => make("img", { src, alt: `Sampled frame ${number + 1}` })),
  );
  $("scores").replaceChildren(
    ...answer.top.map(({ label, score }) => row(label, make("progress", { value: score }), percent(score))),
  );
  $("prediction").hidden = false;
}

function showTimeline(answer, file) {
  const player = $("player");
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(file);
  player.hidden = false;
  $("unplayable").hidden = true;
  const place = (seconds) => `${(100 * seconds) / answer.duration}%`;
  player.ontimeupdate = () => $("strip").style.setProperty("--now", place(player.currentTime));
  $("strip").onclick = (event) => {
    const box = $("strip").getBoundingClientRect();
    player.currentTime = ((event.clientX - box.left) / box.width) * answer.duration;
  };
  const labels = [...new Set(answer.segments.filter((s) => !s.unknown).map((s) => s.label))];
  $("strip").replaceChildren();
  $("segments").replaceChildren();
  for (const { start, end, label, score, unknown } of answer.segments) {
    const colour = unknown ? UNKNOWN_COLOUR : COLOURS[labels.indexOf(label) % COLOURS.length];
    const bar = make("span", { title: label }, label);
    Object.assign(bar.style, { left: place(start), width: place(end - start), background: colour });
    $("strip").append(bar);
    const jump = make("button", { onclick: () => { player.currentTime = start; } }, label);
    jump.style.borderColor = colour;
    $("segments").append(row(jump, clock(start), clock(end), percent(score)));
  }
  $("timeline").hidden = false;
}

async function recognise(input, route, fields, show) {
  const [file] = input.files;
  if (!file) return;
  input.value = "";
  const question = ++latestQuestion;
  $("prediction").hidden = $("timeline").hidden = true;
  $("player").pause();
  complain("try-error");
  $("try-warnings").textContent = "";
  $("try-status").textContent = `Looking at ${file.name}…`;
  try {
    const answer = await ask(route, upload([file], fields));
    if (question !== latestQuestion) return;
    $("try-status").textContent = file.name;
    $("try-warnings").textContent = answer.warnings.map(sentence).join(" ");
    show(answer, file);
  } catch (error) {
    if (question !== latestQuestion) return;
    $("try-status").textContent = "";
    complain("try-error", error);
  }
}

function outcome({ label, report, warnings }) {
  const lines = [`Learned ${counted(report.learned, "clip")} of ${label}.`, ...warnings.map(sentence)];
  if (report.skipped) lines.push(`${counted(report.skipped, "clip")} had been learned already.`);
  for (const { accuracy, clips, confused_with } of Object.values(report.cross_validation)) {
    const others = Object.keys(confused_with).join(", ");
    lines.push(`Cross-validated: ${accuracy.toFixed(0)}% of ${clips} right${others && `; confused with ${others}`}.`);
    if (clips < FEW_CLIPS) lines.push("With so few clips, new footage often does much worse.");
  }
  return lines.join(" ");
}

async function teach(begin) {
  complain("teach-error");
  $("start").disabled = $("undo").disabled = true;
  $("progress").removeAttribute("value");
  $("progress").hidden = false;
  $("teach-status").textContent = "Uploading…";
  try {
    let teaching = await begin();
    while (teaching.state === "running") {
      const { label, step, done, total } = teaching;
      $("teach-status").textContent = `${label}: ${step}${total ? `, ${done} of ${total}` : ""}`;
      if (total) $("progress").value = done / total;
      await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
      teaching = await ask("progress");
    }
    if (teaching.error) throw new Error(teaching.error);
    await refresh();
    $("teach-form").reset();
    $("teach-status").textContent = outcome(teaching);
  } catch (error) {
    $("teach-status").textContent = "";
    complain("teach-error", error);
  }
  $("progress").hidden = true;
  $("start").disabled = false;
  $("undo").disabled = !model?.can_undo;
}

async function refresh(route = "model", body = undefined) {
  try {
    showModel(await ask(route, body));
    complain("model-error");
  } catch (error) {
    complain("model-error", error);
  }
}

const NONE_CHOSEN = $("chosen").textContent;
$("clip").onchange = () => recognise($("clip"), "predict", { reject: $("reject").checked }, showPrediction);
$("recording").onchange = () => {
  // Left to the server, it is on if the model can.
  const reject = $("timeline-reject").checked ? {} : { reject: false };
  recognise($("recording"), "timeline", { window: $("window").value, ...reject }, showTimeline);
};
$("clips").onchange = () => {
  const count = $("clips").files.length;
  $("chosen").textContent = count ? `${counted(count, "clip")} chosen` : NONE_CHOSEN;
};
$("teach-form").onreset = () => { $("chosen").textContent = NONE_CHOSEN; };
$("teach-form").onsubmit = (event) => {
  event.preventDefault();
  teach(() => ask("learn", upload([...$("clips").files], { label: $("label").value })));
};
$("undo").onclick = () => {
  if (!confirm("Take back the last change? It cannot be redone.")) return;
  $("teach-status").textContent = "";
  refresh("undo", "{}");
};
$("player").onerror = () => {
  $("player").hidden = true;
  $("unplayable").hidden = false;
};
for (const zone of document.querySelectorAll(".drop")) {
  zone.ondragenter = () => zone.classList.add("over");
  zone.ondragleave = zone.ondrop = () => zone.classList.remove("over");
}
// A file dropped beside a zone would replace the page.
for (const kind of ["dragover", "drop"]) {
  addEventListener(kind, (event) => { if (event.target.type !== "file") event.preventDefault(); });
}

await refresh();
const underWay = await ask("progress").catch(() => null);
if (underWay?.state === "running") teach(async () => underWay);
