"""Chinese lines with their English, for checks that must run without a download."""

import itertools
import os
from pathlib import Path

from sampan.train.corpus import read_parallel

# Model-labelled phrases. Their combinations are 960 distinct sentences.
_WHO = {
    "我": "I",
    "我们": "We",
    "他": "He",
    "她": "She",
    "他们": "They",
    "汤姆": "Tom",
    "我父亲": "My father",
    "我的朋友": "My friend",
}
_WHEN = {
    "昨天": "yesterday",
    "昨天晚上": "last night",
    "今天早上": "this morning",
    "去年": "last year",
    "上个星期": "last week",
    "上个月": "last month",
    "三天前": "three days ago",
    "星期天": "on Sunday",
}
_WHAT = {
    "买了一本书": "bought a book",
    "去了公园": "went to the park",
    "写了一封信": "wrote a letter",
    "看了一部电影": "saw a movie",
    "丢了钥匙": "lost the key",
    "很忙": "had a lot to do",
    "见到了玛丽": "met Mary",
    "打了网球": "played tennis",
    "坐火车去了东京": "went to Tokyo by train",
    "在图书馆学习法语": "studied French in the library",
    "买了一辆新车": "bought a new car",
    "待在家里": "stayed at home",
    "打扫了房间": "cleaned the room",
    "去看了医生": "saw a doctor",
    "在河里游泳": "swam in the river",
}


def zh_en_sample() -> tuple[list[str], list[str]]:
    """The dev set under `SAMPAN_DATA`, or else sentences put together from phrases."""
    if data := os.environ.get("SAMPAN_DATA"):
        paths = [Path(data, "zh-en", f"dev.{language}") for language in ("zh", "en")]
        sources, references = read_parallel(paths, "utf-8")
        return sources, references
    parts = list(itertools.product(_WHO, _WHEN, _WHAT))
    return (
        [f"{who}{when}{what}。" for who, when, what in parts],
        [f"{_WHO[who]} {_WHAT[what]} {_WHEN[when]}." for who, when, what in parts],
    )
