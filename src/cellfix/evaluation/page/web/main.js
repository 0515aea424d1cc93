// The page's entry: one of three kinds of report.
import { data } from "page/data.js";
import { byId, nextPaint } from "page/dom.js";
import { showSamples } from "page/samples-page.js";
import { showSurvey } from "page/survey-page.js";
import { showTrack } from "page/track-page.js";

document.title = `${data.title} · cellfix`;
byId("title").textContent = data.title;
await { track: showTrack, samples: showSamples, survey: showSurvey }[data.page]();
await nextPaint();
document.body.dataset.ready = "true";
