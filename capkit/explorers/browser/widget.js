// anywidget's entry point. Each question is a message to the kernel, and its answer is the reply.
export default {
  render({ model, el }) {
    const waiting = new Map();
    const receive = ({ id, answer, error }) => {
      const [resolve, reject] = waiting.get(id) ?? []; // another view of the widget may have asked
      waiting.delete(id);
      if (error) reject?.(new Error(error));
      else resolve?.(JSON.parse(answer));
    };
    const ask = (question, given) =>
      new Promise((resolve, reject) => {
        const id = uniqueName();
        waiting.set(id, [resolve, reject]);
        model.send({ id, question, given });
      });
    model.on("msg:custom", receive);
    el.dataset.lmSuppressShortcuts = true; // or JupyterLab would take the arrow keys for itself
    const stop = show(el, JSON.parse(model.get("data")), ask);
    return () => (stop(), model.off("msg:custom", receive));
  },
};
