"""A small TFDS data set."""

import io

import tensorflow_datasets as tfds

from tests.helpers import encode, picture


class Tinted(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "image": tfds.features.Image(),
            "label": tfds.features.ClassLabel(names=["c", "a", "b"]),
            "parity": tfds.features.ClassLabel(num_classes=2),
            "tags": tfds.features.Sequence(tfds.features.ClassLabel(names=["x", "y"])),
        }
        return self.dataset_info_from_configs(
            features=tfds.features.FeaturesDict(features), supervised_keys=("image", "label")
        )

    def _split_generators(self, _):
        return {
            name: self._generate_examples(name, count)
            for name, count in {"train": 150, "validation": 12, "test": 3}.items()
        }

    def _generate_examples(self, split, count):
        for number in range(count):
            label = "abc"[number % 3]
            image = io.BytesIO(encode(picture(label, (12, 16)), "JPEG" if number % 2 else "PNG"))
            yield (
                number,
                {
                    "image": image,
                    "label": -1 if split == "test" else label,
                    "parity": number % 2,
                    "tags": ["x", "y"][: number % 3],
                },
            )


def prepared_builder(**options):
    builder = Tinted(**options)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False))
    return builder
