"""TensorFlow 1's cells under its dynamic_rnn, and models read from checkpoints. See record.py."""

import os
import tempfile

from record import LENGTHS, WORDS, B, D, H, T, V, normal

os.environ["TF_USE_LEGACY_KERAS"] = "1"
import tensorflow.compat.v1 as tf

cells = tf.nn.rnn_cell


class Attentive(cells.GRUCell):
    """DIEN's cells are not in TensorFlow. This applies their rule for the share written to
    GRUCell's variables, with the score as the input's last column."""

    def __init__(self, share):
        super().__init__(H, name="gru_cell")
        self.share = share

    def build(self, shape):
        super().build(tf.TensorShape([B, D]))

    def call(self, inputs, h):
        x, a = inputs[:, :D], inputs[:, D:]
        gates = tf.concat([x, h], 1) @ self._gate_kernel + self._gate_bias
        r, u = tf.split(tf.sigmoid(gates), 2, 1)
        n = tf.tanh(tf.concat([x, r * h], 1) @ self._candidate_kernel + self._candidate_bias)
        h = (1 - self.share(a, u)) * h + self.share(a, u) * n
        return h, h


def randomise(session):
    session.run(tf.global_variables_initializer())
    for variable in tf.trainable_variables():
        session.run(variable.assign(normal(*variable.shape)))


def cell_case(make):
    with tf.Graph().as_default(), tf.Session() as session:
        cell = make()
        sizes = tf.nest.flatten(cell.state_size)
        inputs = {f"state{i}": tf.constant(normal(B, size)) for i, size in enumerate(sizes)}
        initial = tf.nest.pack_sequence_as(cell.state_size, list(inputs.values()))
        x = inputs["x"] = tf.constant(normal(B, T, D))
        if isinstance(cell, Attentive):
            inputs["scores"] = tf.sigmoid(2 * normal(B, T, 1))
            x = tf.concat([x, inputs["scores"]], 2)
        y, final = tf.nn.dynamic_rnn(cell, x, LENGTHS, initial)
        outputs = {"y": y} | {f"state{i}": part for i, part in enumerate(tf.nest.flatten(final))}
        seeds = {name: tf.constant(normal(*value.shape)) for name, value in outputs.items()}
        loss = sum(tf.reduce_sum(outputs[name] * seeds[name]) for name in seeds)
        weights = {variable.op.name: variable for variable in tf.trainable_variables()}
        dw, din = (
            dict(zip(named, tf.gradients(loss, list(named.values())), strict=True))
            for named in (weights, inputs)
        )
        randomise(session)
        roles = {"w": weights, "in": inputs, "out": outputs, "seed": seeds, "dw": dw, "din": din}
        return session.run(roles)


def model_case(make):
    """Named as in TensorFlow's ptb_word_lm tutorial, and saved with Adam's variables."""
    with tf.Graph().as_default(), tf.Session() as session, tf.variable_scope("Model"):
        x = tf.gather(tf.get_variable("embedding", (V, D)), WORDS[None])
        y = tf.nn.dynamic_rnn(cells.MultiRNNCell(make()), x, dtype=tf.float32, scope="RNN")[0][0]
        logits = y @ tf.get_variable("softmax_w", (y.shape[1], V)) + tf.get_variable("softmax_b", V)
        tf.train.AdamOptimizer().minimize(logits, tf.train.get_or_create_global_step())
        randomise(session)
        with tempfile.TemporaryDirectory() as folder:
            reader = tf.train.load_checkpoint(tf.train.Saver().save(session, f"{folder}/model"))
            weights = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
        return {"w": weights, "out": {"log_probs": session.run(tf.nn.log_softmax(logits))}}


def record():
    tf.disable_v2_behavior()
    options = {"use_peepholes": True, "num_proj": 2, "cell_clip": 0.8, "proj_clip": 0.3}
    makers = {
        "lstm": lambda: cells.BasicLSTMCell(H),
        "options": lambda: cells.LSTMCell(H, forget_bias=0.4, **options),
        "stack": lambda: cells.MultiRNNCell([cells.GRUCell(H), cells.BasicRNNCell(2)]),
        "augru": lambda: Attentive(lambda a, u: a * (1 - u)),
        "augru-code": lambda: Attentive(lambda a, u: 1 - (1 - a) * u),
        "agru": lambda: Attentive(lambda a, u: a),
    }
    cases = {name: cell_case(make) for name, make in makers.items()}
    cases["model-lstm"] = model_case(
        lambda: [cells.BasicLSTMCell(H), cells.LSTMCell(H, use_peepholes=True, num_proj=2)]
    )
    cases["model-gru"] = model_case(lambda: [cells.GRUCell(V)])  # a square output matrix
    return tf.__version__, cases
