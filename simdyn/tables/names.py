"""What a column holds, as far as its header tells."""

import re
from functools import lru_cache
from typing import Literal

from simdyn.tables.sheet import Header, name_key
from simdyn.tables.units import compatible, measure

Kind = Literal["amount", "rate", "level", "unknown"]

_RUNNING = "(op|operat(ing|ion|ed)|run|running|service|online|onload|fired|firing)"
# Whole names, without case, spaces and signs.
_ROLES = {
    "date": "date|datetime|timestamp|datum|(op|operating|trade|settlement)date|日期(时间)?|时间戳",
    "time": "time|zeit|uhrzeit|时间|时刻",
    "year": "year|jahr|年|年份|年度",
    "month": "month|月|月份",
    "day": "day|日|天",
    "hour": "(op|operating)?(hour|hr)(end(ing)?|beginning|start(ing)?|ofday)?([a-z]{1,3}t|utc)?|he"
    "|stunde|时|小时",
    "minute": "minute|分",
    "period": "(settlement|trading)?(period|interval)|时段",
    "start": "(period|interval)?(start|begin|from)(time|date|datetime)?|(开始|起始)(时间|日期)",
    "end": "(period|interval|time|week|month)?(end(ing)?|to)(time|date|datetime)?"
    "|(结束|截止)(时间|日期)",
    "elapsed": "(second|minute|hour|day|week|month|quarter|year)s?",
    "shift": "shift|watch|班|班次",
    "operating": f"(sumofthe|unit|boiler)?({_RUNNING}(time|h(ou)?rs|minutes)"
    f"|(time|h(ou)?rs|minutes)(of|in)?{_RUNNING})|(机组|锅炉)?运行(时间|时长|小时数?)",
    "plant": "(plant|facility|station)(code|id|name)?|orispl(code)?|电厂|厂名",
    "epa plant": "facilityid|orispl(code)?",
    "unit": "(unit|boiler|block)(id|no|number|name)?|机组|机组编号|机组号|锅炉",
    "tag": "(tag|point|item|signal|sensor|channel|variable|parameter)(name|id)?|name"
    "|(测点|标签)(名称?|编号)?|点名|位号",
    "value": "(tag|numeric)?value|val|reading|wert|值|数值|测点值|测量值",
    "quality": "(data|opc)?(quality|status)(code|flag)?|flag|questionable|(is)?good"
    "|质量码?|品质|状态",
    "measure": "(eng(ineering)?)?units?|uom|eu|unitofmeasure|einheit|单位",
}
COUNTER = (
    r"cumulative|\bcum\b|accumulated|totali[sz]\w*|counter|integrator|meter reading|zähler"
    r"|running total|((month|year) )?to date|\b[my]td\b|[月年]?累计|累积|表底|表码"
)
"""The words that mark a running counter."""
# Parts of names.
_HINTS = {
    "counter": COUNTER,
    "to date": r"to date|\b[my]td\b|[月年]累计",
    "total": r"total|meter|\bsum\b|总",
    "rate": r"average|\bavg\b|\bmean\b|\brate\b|flow|power|平均|流量|功率|瞬时",
    "stock": r"level|sample|stock|inventory|pile|capacity|库存|存煤|料位|煤位",
    "analysis": r"carbon(?! (mon|di)ox)|\bash\b|moisture|sul(f|ph)ur(?! diox)|volatile|hydrogen"
    r"|calorific|heat(ing)? (value|content)|\b([gnl]?cv|[hl]hv|loi|qnet|qgr|x(6|8|9|10|11))\b"
    r"|(?<!氧化)碳(?!排)|灰分|水分|全水|硫分|全硫|挥发分|热值|发热量",
    "quality": r"quality|status|质量|状态",
    "coal": r"coal|lignite|feeder|煤",
    "load": r"load|generation|power|output|负荷|发电|功率",
    "co2": r"co2|二氧化碳|碳排放",
}
TIME_PARTS = ("date", "time", "year", "month", "day", "hour", "minute", "period", "start", "end")


@lru_cache(maxsize=4096)
def is_named(header: Header, *roles: str) -> bool:
    """Return whether a column has one of the usual names for any of these roles."""
    # The last word of "Operating hours" is its unit, and part of its name too.
    keys = name_key(header.aliases[0]), name_key(header.name)
    return any(re.fullmatch(_ROLES[role], key) for role in roles for key in keys)


def hints_at(header: Header, topic: str) -> bool:
    """Return whether a column's name has a word for this topic."""
    return re.search(_HINTS[topic], header.name.replace("_", " "), re.I) is not None


@lru_cache(maxsize=4096)
def kind_of_column(header: Header, unit: str | None) -> Kind:
    """Return whether a column adds up over rows, flows through them, or does neither."""
    if is_named(header, "operating"):
        return "level" if compatible(unit or "h", "fraction") else "amount"
    match measure(unit):
        case "amount":
            return "level" if hints_at(header, "stock") else "amount"
        case "rate":
            return "rate"
        case "other":
            return "level"
    return "unknown"
