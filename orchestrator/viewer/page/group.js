// One group: its prompt, and its episodes side by side.
import { element, number } from "./elements.js";

const LEGENDS = {
  probability: "The darker a token, the less likely it was when it was sampled. Point at one for its figures.",
  advantage: "Blue tokens have a positive advantage, and orange ones a negative one. Point at one for its figures.",
};

const titled = (title, text, className = "") => [element("h2", {}, title), element("pre", { className }, text)];

export function drawGroup(episodes, colour, followTask) {
  if (!episodes.length) return [];
  const { step, task_id: task, prompt, answer } = episodes[0];
  const advantages = episodes.flatMap((episode) => episode.advantages ?? [episode.advantage ?? 0]);
  const scale = advantages.reduce((most, each) => Math.max(most, Math.abs(each)), 1e-9);
  const follow = element("button", { onclick: () => followTask(task) }, "This task across training");
  const legend = episodes[0].tokens ? LEGENDS[colour] : colour && "This run has kept no tokens.";
  return [
    element("h1", {}, `Step ${step}, task ${task}`, follow),
    ...titled("prompt", prompt, "given"),
    ...(answer ? titled("reference", answer, "given") : []),
    element("div", { className: "episodes" }, ...episodes.map((episode) => card(episode, prompt, colour, scale))),
    element("p", { className: "legend" }, legend),
  ];
}

function card(episode, groupPrompt, colour, scale) {
  const verdict = { true: "correct", false: "wrong" }[episode.correct] ?? "";
  const facts = [
    element("b", {}, episode.reward === null ? "unscored" : `reward ${number(episode.reward)}`),
    verdict,
    episode.advantage === null ? "not trained on" : "advantage" in episode && `advantage ${number(episode.advantage)}`,
    episode.tokens && `${episode.tokens.length} tokens`,
    episode.stop_reason !== "stop" && `stopped: ${episode.stop_reason}`,
    episode.aid,
    episode.role,
    ...Object.entries(episode.parts ?? {}).map(([name, value]) => `${name} ${number(value)}`),
  ];
  const replies = colour && episode.tokens ? colouredReplies(episode, colour, scale) : null;
  return element(
    "article",
    { className: verdict },
    element("div", { className: "facts" }, ...facts.filter(Boolean).map((fact) => element("span", {}, fact))),
    ...(episode.prompt === groupPrompt ? [] : titled("its own prompt", episode.prompt, "given")),
    ...(episode.turns ? conversation(episode, replies) : [joined(replies) ?? element("pre", {}, episode.response)]),
    ...Object.entries(episode.notes ?? {}).flatMap(([name, text]) => titled(name, text, "given")),
    ...(episode.error ? titled("error", episode.error, "error") : []),
  );
}

const joined = (replies) => replies && element("div", {}, ...replies);

function conversation(episode, replies) {
  const isAligned = replies?.length === episode.turns.length;
  const turns = episode.turns.flatMap((turn, index) => {
    const calls = turn.calls && `${turn.calls} tool call${turn.calls > 1 ? "s" : ""}`;
    const failed = turn.failed_calls && `${turn.failed_calls} failed`;
    const about = [`turn ${index + 1}`, calls, failed, turn.valid === false && "invalid", turn.reward && `reward ${number(turn.reward)}`];
    return [
      element("h2", {}, about.filter(Boolean).join(", ")),
      isAligned ? replies[index] : element("pre", {}, turn.reply),
      ...(turn.observation ? titled(turn.calls ? "tool result" : "observation", turn.observation, "given") : []),
    ];
  });
  const isOwnAnswer = episode.response && episode.response !== episode.turns.at(-1)?.reply;
  return [
    ...turns,
    ...(isOwnAnswer ? titled("final answer", episode.response) : []),
    ...(replies && !isAligned ? [element("h2", {}, "sampled tokens"), joined(replies)] : []),
  ];
}

// A block of coloured tokens for each turn.
function colouredReplies(episode, colour, scale) {
  let next = 0;
  return (episode.turn_lengths ?? [episode.tokens.length]).map((length) => {
    const reply = element("pre", {});
    for (const end = next + length; next < end; next++) {
      const probability = episode.logprobs ? Math.exp(episode.logprobs[next]) : null;
      const advantage = episode.advantages?.[next] ?? episode.advantage;
      const title = `probability ${number(probability)}, advantage ${number(advantage)}`;
      const token = element("span", { className: "token", title }, episode.tokens[next]);
      const [hue, strength] =
        colour === "probability"
          ? ["230 159 0", 1 - (probability ?? 1)]
          : [advantage > 0 ? "0 114 178" : "213 94 0", Math.abs(advantage ?? 0) / scale];
      token.style.background = `rgb(${hue} / ${0.55 * strength})`;
      reply.append(token);
    }
    return reply;
  });
}
