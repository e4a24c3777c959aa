"""Which of its readings a collector sends, as (time in seconds, value)."""


def everything(readings):
    return list(readings)


def tcollector(readings, interval=300):
    """An unchanged value is sent once an interval. Before a change, the last reading that was kept back is sent."""
    sent, kept_back = [], None
    for time, value in readings:
        if sent and value == sent[-1][1] and time - sent[-1][0] < interval:
            kept_back = (time, value)
            continue
        if sent and value != sent[-1][1] and (kept_back or time - sent[-1][0] >= interval):
            sent.append(kept_back or sent[-1])  # after an outage, this is a line that was sent already
        sent.append((time, value))
        kept_back = None
    return sent


def telegraf_dedup(readings, interval=600):
    """An unchanged value is sent once an interval, and a change comes without notice."""
    sent = []
    for time, value in readings:
        if not sent or value != sent[-1][1] or time - sent[-1][0] >= interval:
            sent.append((time, value))
    return sent
