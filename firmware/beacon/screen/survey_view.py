"""What the survey pages of both modes draw at each step."""

from chirpfix_core.paths import room_and_point
from drivers.ssd1306 import WIDTH

from ..survey import CLOSED, PICKING, SENDING, SETTING, Survey
from .canvas import Canvas
from .layout import BODY_Y, draw_footer, draw_lines, draw_title


def draw_survey(canvas: Canvas, survey: Survey, title: str, counted: str, welcome: str, state: str) -> None:
    """`title` and `state` go with a burst, `counted` is what it is made of, `welcome` comes before any."""
    if survey.step == SETTING:
        canvas.write(survey.path, 0, 3)
        texts = ("Start", f"SF{survey.sf}", f"{survey.count} {counted}", "Cancel")
        draw_lines(canvas, [("> " if row == survey.row else "   ") + texts[row] for row in survey.rows], 16)
    elif survey.step == PICKING:
        draw_title(canvas, "Place", f"{survey.choice + 1}/{survey.choices}")
        canvas.write_large(" ".join(room_and_point(survey.path)).strip(), 17)
        canvas.write(survey.path if survey.place else "", 0, 40)
    elif survey.step == CLOSED and not survey.outcome:
        draw_title(canvas, "Survey")
        canvas.write_wrapped(welcome, BODY_Y + 4)
    else:
        draw_title(canvas, title, f"{survey.sent}/{survey.count}")
        canvas.write(survey.path, 0, 15)
        canvas.rect(0, 28, WIDTH, 9, 1)
        canvas.fill_rect(2, 30, (WIDTH - 4) * survey.sent // survey.count, 5, 1)
        canvas.write(survey.outcome or state, 0, 42)
    draw_footer(canvas, "Hold: " + {CLOSED: "pick a place", SENDING: "stop"}.get(survey.step, "choose"))
