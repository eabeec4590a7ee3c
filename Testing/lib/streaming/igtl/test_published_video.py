import numpy as np
from PIL import Image, ImageDraw, ImageFont

from CataractAILib.records import Eye, FrameRecord
from CataractAILib.streaming.igtl.publisher import ResultPublisher


def test_a_mentor_receives_the_surgical_field_without_its_caption(listen, wait_until):
    background = (120, 60, 40)
    image = Image.new("RGB", (320, 180), background)
    ImageDraw.Draw(image).text((100, 50), "DOE JANE 123456", "white", ImageFont.load_default(14))
    record = FrameRecord(0, 0.0, 320, 180, eye=Eye((160, 90), 0.1))
    with ResultPublisher(0) as publisher:
        listener = listen(publisher.address)
        wait_until(lambda: publisher.publish(record, rgb=np.asarray(image)) or listener.images)
    received = listener.images[0].rgb
    assert set(map(tuple, received.reshape(-1, 3).tolist())) == {(0, 0, 0), background}
    assert tuple(received[120, 160]) == background
    assert not received[:, :60].any()
