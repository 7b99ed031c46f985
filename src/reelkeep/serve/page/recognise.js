// Sending a clip or a recording for its answer.
import { ask, newId, query } from "./api.js";
import { $, complain, pause, say } from "./dom.js";
import { onChoice } from "./dropping.js";
import { sentence } from "./format.js";
import { model, onModel, refresh } from "./model.js";
import { rejects, showPrediction } from "./prediction.js";
import { showTimeline } from "./timeline.js";
import { upload } from "./upload.js";

const PROGRESS_SECONDS = 0.5;
const UNLABELLED = {
  segments: [],
  warnings: ["The model knows no class yet. Teach it one from a stretch of this recording."],
};

const KINDS = {
  clip: {
    answer: async (file, signal) =>
      ask("predict", await upload({ reject: rejects() }, [file]), signal),
    show: showPrediction,
  },
  recording: {
    async answer(file, signal) {
      if (model?.classes.length === 0) return UNLABELLED;
      // Left to the server, rejection is on if the model can.
      const reject = $("timeline-reject").checked ? {} : { reject: false };
      const fields = { id: newId(), window: $("window").value, ...reject };
      followTimeline(fields.id, file, signal);
      return ask("timeline", await upload(fields, [file]), signal);
    },
    show: showTimeline,
  },
};

let latest = null;

// The signal aborts once the request has ended, whichever way.
async function followTimeline(id, file, signal) {
  while (!signal.aborted) {
    await pause(PROGRESS_SECONDS);
    const { done, total } = await ask(`timeline-progress?${query({ id })}`).catch(() => ({}));
    if (signal.aborted || !total) continue;
    $("try-progress").value = done / total;
    say("try-share", `${Math.floor((100 * done) / total)}% of ${file.name}`);
  }
}

// The server gives up the work of a request that is aborted.
function endRequest() {
  latest?.request.abort();
  $("trying").hidden = true;
}

async function recognise(kind, file) {
  endRequest();
  latest = { kind, file, request: new AbortController() };
  const { signal } = latest.request;
  $("prediction").hidden = $("timeline").hidden = $("outdated").hidden = true;
  $("player").pause();
  complain("try-error");
  say("try-warnings");
  say("try-status", `Looking at ${file.name}…`);
  say("try-share");
  $("try-progress").removeAttribute("value");
  $("trying").hidden = false;
  $("trying").scrollIntoView({ block: "nearest" });
  await refresh();
  if (signal.aborted) return;
  $("outdated").hidden = true;
  try {
    const answer = await kind.answer(file, signal);
    if (signal.aborted) return;
    say("try-status", file.name);
    say("try-warnings", answer.warnings.map(sentence).join(" "));
    kind.show(answer, file);
  } catch (error) {
    if (signal.aborted) return;
    say("try-status");
    complain("try-error", error);
  }
  endRequest();
}

// An error or a warning about the earlier model may no longer hold.
function outdate() {
  complain("try-error");
  say("try-warnings");
  if (!latest) return;
  $("try-error").after($("outdated"));
  $("outdated").hidden = false;
  if (!$("try-status").textContent) say("try-status", latest.file.name);
}

const fail = (error) => complain("try-error", error);

for (const [id, kind] of Object.entries(KINDS)) {
  const take = ({ files }) =>
    files.length === 1 ? recognise(kind, files[0]) : fail(new Error("Drop one video here."));
  onChoice($(id), take, fail);
}
$("cancel").onclick = () => {
  endRequest();
  say("try-status", `Stopped looking at ${latest.file.name}.`);
};
$("again").onclick = () => recognise(latest.kind, latest.file);
$("options").onchange = outdate;
onModel(outdate);
