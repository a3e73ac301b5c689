"""As `steering.py`, for a model trained on Chinese DailyDialog, whose own labels name six emotions.

The judge is the built-in Chinese labeller, which chooses among those six, so chance is 17%. It made none of
the training labels and has no part in decoding, but it shares the factor graph's sentence encoder.
"""

import argparse

from steering import contexts, share

import rejoinder
from rejoinder.decoding.types import Request
from rejoinder.labeling.head import HEADS, EmotionHead

JUDGED_AS = {name: name for name in ("anger", "disgust", "fear", "sadness", "surprise")} | {
    "happiness": "joy"
}
TOPICS = """足球 咖啡 下雨 钢琴 奶奶 大海 象棋 饺子 冬天 机器人 图书馆 婚礼 自行车
火山 医院 月亮 吉他 花园 火车 作业 牙医 巧克力 相机 沙漠 生日"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--show", action="store_true", help="print every reply")
    arguments = parser.parse_args()
    model, head = rejoinder.load(arguments.model), EmotionHead.load(HEADS["zh"])
    columns = [list(head.thresholds).index(name) for name in JUDGED_AS.values()]
    for factor, labels in (("emotion", list(JUDGED_AS) * 10), ("topic", TOPICS.split() * 2)):
        talks = contexts(arguments.data, len(labels), 0)
        for directed in (False, True):
            requests = [
                Request(talk, len(talk.messages), seed=i, plan={factor: label} if directed else {})
                for i, (talk, label) in enumerate(zip(talks, labels, strict=True))
            ]
            texts = [result.reply.text for result in model.run(requests)]
            judged = [list(JUDGED_AS)[row.argmax()] for row in head.probabilities(texts)[:, columns]]
            shown = judged if factor == "emotion" else texts
            hits = [label in found for label, found in zip(labels, shown, strict=True)]
            print(f"{factor}, {'directed' if directed else 'undirected'}: {share(hits)}")
        for label, talk, text in zip(labels, talks, texts, strict=True) if arguments.show else ():
            print("  ", label, talk.messages[-1].content, "->", text)


if __name__ == "__main__":
    main()
