// The form that teaches a stretch of the recording.
import { $, complain } from "./dom.js";
import { firstClassFields } from "./first-class.js";
import { learn } from "./learning.js";
import { className } from "./names.js";
import { showTeaching } from "./teaching-status.js";
import { recording } from "./timeline.js";

$("stretch-form").oninput = () => complain("stretch-error");
$("stretch-form").onsubmit = async (event) => {
  event.preventDefault();
  const [start, end] = [$("stretch-start").valueAsNumber, $("stretch-end").valueAsNumber];
  if (start >= end)
    return complain("stretch-error", new Error("A stretch must end after it starts."));
  const choices = firstClassFields();
  const fields = { label: className($("stretch-label").value), start, end, ...choices };
  await showTeaching("stretch", (show) => learn(fields, [recording], show));
  // Its usual place is above the player, which a phone has scrolled away by now.
  $("stretch-form").after($("outdated"));
  $("outdated").scrollIntoView({ block: "nearest" });
};
