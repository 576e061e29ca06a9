"""Embed every face in one shard of a directory with another tool, on one thread, and print the face count.

`peers.py` runs this script with a Python interpreter that has the other tools installed.
"""

import argparse
import sys
from pathlib import Path

MAX_DETECTION_SIDE = 1280


def build_face_recognition_pipeline():
    import face_recognition

    return lambda path: face_recognition.face_encodings(face_recognition.load_image_file(path))


def build_opencv_pipeline(yunet_path, sface_path, use_openvino):
    import cv2
    import numpy as np

    cv2.setNumThreads(1)
    detector = cv2.FaceDetectorYN.create(yunet_path, "", (250, 250))
    recognizer = cv2.FaceRecognizerSF.create(sface_path, "")
    embed_crop = recognizer.feature
    if use_openvino:
        sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its no-op stub
        import openvino

        config = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        request = openvino.Core().compile_model(sface_path, "CPU", config).create_infer_request()

        def embed_crop(crop):
            return request.infer([crop[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32)])[0]

    def embed_faces(path):
        image = resized = cv2.imread(path)
        if (scale := min(1, MAX_DETECTION_SIDE / max(image.shape))) < 1:
            resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        detector.setInputSize(resized.shape[1::-1])
        faces = detector.detect(resized)[1]
        return [
            embed_crop(recognizer.alignCrop(image, face / scale)) for face in (() if faces is None else faces)
        ]

    return embed_faces


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", choices=("opencv", "openvino", "face_recognition"), required=True)
    for name in ("--images", "--yunet", "--sface"):
        parser.add_argument(name, required=True)
    for name in ("--shard-index", "--shard-count", "--stride"):
        parser.add_argument(name, type=int, required=True)
    args = parser.parse_args()
    paths = sorted(map(str, Path(args.images).rglob("*.jpg")))[:: args.stride]
    if args.tool == "face_recognition":
        embed_faces = build_face_recognition_pipeline()
    else:
        embed_faces = build_opencv_pipeline(args.yunet, args.sface, args.tool == "openvino")
    print(sum(len(embed_faces(path)) for path in paths[args.shard_index :: args.shard_count]))


if __name__ == "__main__":
    main()
