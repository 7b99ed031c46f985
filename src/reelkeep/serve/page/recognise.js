// Sending a clip or a recording for its answer.
import { ask } from "./api.js";
import { $, complain, say } from "./dom.js";
import { onChoice } from "./dropping.js";
import { sentence } from "./format.js";
import { model, onModel, refresh } from "./model.js";
import { rejects, showPrediction } from "./prediction.js";
import { showTimeline } from "./timeline.js";
import { upload } from "./upload.js";

const UNLABELLED = {
  segments: [],
  warnings: ["The model knows no class yet. Teach it one from a stretch of this recording."],
};

const KINDS = {
  clip: {
    answer: async (file) => ask("predict", await upload({ reject: rejects() }, [file])),
    show: showPrediction,
  },
  recording: {
    async answer(file) {
      if (model?.classes.length === 0) return UNLABELLED;
      // Left to the server, rejection is on if the model can.
      const reject = $("timeline-reject").checked ? {} : { reject: false };
      return ask("timeline", await upload({ window: $("window").value, ...reject }, [file]));
    },
    show: showTimeline,
  },
};

let latest = null;

async function recognise(kind, file) {
  const question = (latest = { kind, file });
  $("prediction").hidden = $("timeline").hidden = $("outdated").hidden = true;
  $("player").pause();
  complain("try-error");
  say("try-warnings");
  say("try-status", `Looking at ${file.name}…`);
  await refresh();
  if (question !== latest) return;
  $("outdated").hidden = true;
  try {
    const answer = await kind.answer(file);
    if (question !== latest) return;
    say("try-status", file.name);
    say("try-warnings", answer.warnings.map(sentence).join(" "));
    kind.show(answer, file);
  } catch (error) {
    if (question !== latest) return;
    say("try-status");
    complain("try-error", error);
  }
}

// An error or a warning about the earlier model may no longer hold.
function outdate() {
  complain("try-error");
  say("try-warnings");
  if (!latest) return;
  $("outdated").hidden = false;
  if (!$("try-status").textContent) say("try-status", latest.file.name);
}

const fail = (error) => complain("try-error", error);

for (const [id, kind] of Object.entries(KINDS)) {
  const take = ({ files }) =>
    files.length === 1 ? recognise(kind, files[0]) : fail(new Error("Drop one video here."));
  onChoice($(id), take, fail);
}
$("again").onclick = () => recognise(latest.kind, latest.file);
$("options").onchange = outdate;
onModel(outdate);
