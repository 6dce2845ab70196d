"""Word vectors in word2vec's text and binary formats."""

from rwlm.files import replacing, write_text
from rwlm.formats.exchange import Destination
from rwlm.formats.model_file import StoredModel


def export_vectors(model: StoredModel, destination: Destination) -> None:
    """The input word vectors, in id order: binary if the name ends in `.bin`, else text."""
    path, vectors = destination.claim(), model.network.embedding.value
    header = "{} {}\n".format(*vectors.shape)
    rows = zip(model.vocabulary.words, vectors, strict=True)
    if path.suffix == ".bin":
        with replacing(path) as temporary, temporary.open("wb") as binary:
            binary.write(header.encode())
            binary.writelines(b"%s %s\n" % (w.encode(), v.astype("<f4").tobytes()) for w, v in rows)
    else:
        line = "%s" + " %.9g" * vectors.shape[1] + "\n"  # nine digits give every float32 back
        with write_text(destination.path) as text:
            text.write(header)
            text.writelines(line % (word, *vector.tolist()) for word, vector in rows)
