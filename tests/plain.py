"""SAM and its mask filter written the slow, obvious way, to hold the fast ones against."""

import numpy as np
from scipy import ndimage
from scipy.special import erf, softmax


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


class Sam:
    def __init__(self, weights):
        self.w = {name: value.astype(float) for name, value in weights.items()}

    def linear(self, x, name):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def norm(self, x, name, epsilon):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def encode(self, resized):
        w, image = self.w, np.zeros((1024, 1024, 3))
        height, width, _ = resized.shape
        image[:height, :width] = (resized - [123.675, 116.28, 103.53]) / [58.395, 57.12, 57.375]
        patches, name = image.reshape(64, 16, 64, 16, 3), "image_encoder.patch_embed.proj"
        x = np.tensordot(patches, w[f"{name}.weight"], [(4, 1, 3), (1, 2, 3)]) + w[f"{name}.bias"]
        x = x + w["image_encoder.pos_embed"][0]
        for index, span in enumerate([14, 64]):
            block, pad = f"image_encoder.blocks.{index}", -64 % span
            y = np.pad(self.norm(x, f"{block}.norm1", 1e-6), [(0, pad), (0, pad), (0, 0)])
            for top in range(0, 64, span):
                for left in range(0, 64, span):
                    window = np.s_[top : top + span, left : left + span]
                    y[window] = self.window(y[window], f"{block}.attn")
            x = x + y[:64, :64]
            hidden = gelu(self.linear(self.norm(x, f"{block}.norm2", 1e-6), f"{block}.mlp.lin1"))
            x = x + self.linear(hidden, f"{block}.mlp.lin2")
        neck = "image_encoder.neck"
        x = self.norm(x @ w[f"{neck}.0.weight"][:, :, 0, 0].T, f"{neck}.1", 1e-6)
        x, kernel = np.pad(x, [(1, 1), (1, 1), (0, 0)]), w[f"{neck}.2.weight"]
        x = sum(
            x[i : i + 64, j : j + 64] @ kernel[:, :, i, j].T.copy() for i, j in np.ndindex(3, 3)
        )
        return self.norm(x, f"{neck}.3", 1e-6).reshape(4096, 256)

    def window(self, x, name):
        span = len(x)
        offsets = np.arange(span)[:, None] - np.arange(span) + span - 1
        rows, columns = (self.w[f"{name}.rel_pos_{axis}"][offsets] for axis in "hw")
        heads = []
        qkv = self.linear(x, f"{name}.qkv").reshape(span, span, 3, -1, 8)
        for q, k, v in qkv.transpose(3, 2, 0, 1, 4):
            scores = np.tensordot(q, k, (2, 2)) / np.sqrt(8)
            scores += np.einsum("yxc,ykc->yxk", q, rows)[..., None]
            scores += np.einsum("yxc,xkc->yxk", q, columns)[..., None, :]
            heads.append(np.tensordot(softmax(scores, axis=(2, 3)), v))
        return self.linear(np.concatenate(heads, axis=2), f"{name}.proj")

    def attend(self, q, k, v, name):
        q, k, v = (
            self.linear(x, f"{name}.{part}_proj").reshape(len(x), 8, -1).swapaxes(0, 1)
            for x, part in zip((q, k, v), "qkv", strict=True)
        )
        mixed = softmax(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[2]), axis=2) @ v
        return self.linear(mixed.swapaxes(0, 1).reshape(q.shape[1], -1), f"{name}.out_proj")

    def position(self, xy):
        gaussian = self.w["prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"]
        angles = 2 * np.pi * (2 * xy - 1) @ gaussian
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=-1)

    def mlp(self, x, name):
        for index in range(3):
            x = self.linear(np.maximum(x, 0) if index else x, f"mask_decoder.{name}.layers.{index}")
        return x

    def upscale(self, x, name):
        x = np.tensordot(x, self.w[f"{name}.weight"], 1).transpose(0, 3, 1, 4, 2)
        return x.reshape(2 * len(x), 2 * len(x), -1) + self.w[f"{name}.bias"]

    def decode(self, embedding, point):
        """The three masks' logits and predicted IoUs."""
        w = self.w
        t = prompt = np.vstack(
            [
                w["mask_decoder.iou_token.weight"],
                w["mask_decoder.mask_tokens.weight"],
                self.position((point + 0.5) / 1024) + w["prompt_encoder.point_embeddings.1.weight"],
                w["prompt_encoder.not_a_point_embed.weight"],
            ]
        )
        x = embedding + w["prompt_encoder.no_mask_embed.weight"]
        grid = self.position((np.indices((64, 64))[::-1].reshape(2, -1).T + 0.5) / 64)
        for index in range(2):
            n = f"mask_decoder.transformer.layers.{index}"
            placed = t + prompt * index
            t = self.norm(
                t * index + self.attend(placed, placed, t, f"{n}.self_attn"), f"{n}.norm1", 1e-5
            )
            t = t + self.attend(t + prompt, x + grid, x, f"{n}.cross_attn_token_to_image")
            t = self.norm(t, f"{n}.norm2", 1e-5)
            t = t + self.linear(np.maximum(self.linear(t, f"{n}.mlp.lin1"), 0), f"{n}.mlp.lin2")
            t = self.norm(t, f"{n}.norm3", 1e-5)
            x = x + self.attend(x + grid, t + prompt, t, f"{n}.cross_attn_image_to_token")
            x = self.norm(x, f"{n}.norm4", 1e-5)
        n, up = "mask_decoder.transformer", "mask_decoder.output_upscaling"
        t = t + self.attend(t + prompt, x + grid, x, f"{n}.final_attn_token_to_image")
        t = self.norm(t, f"{n}.norm_final_attn", 1e-5)
        x = gelu(self.norm(self.upscale(x.reshape(64, 64, -1), f"{up}.0"), f"{up}.1", 1e-6))
        x = gelu(self.upscale(x, f"{up}.3"))
        logits = [x @ self.mlp(t[1 + i], f"output_hypernetworks_mlps.{i}") for i in (1, 2, 3)]
        return np.array(logits), self.mlp(t[0], "iou_prediction_head")[1:]


def resize(x, size):
    for length in size:
        position = np.clip((np.arange(length) + 0.5) * len(x) / length - 0.5, 0, len(x) - 1)
        low = position.astype(int)
        share = (position - low)[:, None]
        x = (x[low] * (1 - share) + x[np.minimum(low + 1, len(x) - 1)] * share).T
    return x


def full_size(logits, size):
    height, width = (max(1, int(side * 1024 / max(size) + 0.5)) for side in size)
    return resize(resize(logits, (1024, 1024))[:height, :width], size)


def box(mask):
    y, x = mask.nonzero()
    return (x.min(), y.min(), x.max(), y.max()) if len(x) else (0, 0, 0, 0)


def nms(boxes, threshold):
    def iou(a, b):
        width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
        shared = max(width, 0) * max(height, 0)
        union = sum((c[2] - c[0]) * (c[3] - c[1]) for c in (a, b)) - shared
        return float(np.float32(shared / union)) if union else 0

    kept = []
    for index, candidate in enumerate(boxes):
        if all(iou(boxes[other], candidate) <= threshold for other in kept):
            kept.append(index)
    return kept


def filter_masks(logits, ious, size, settings):
    """(pixels, predicted IoU, stability) of the masks that survive, best first."""
    passed, offset = [], settings.stability_score_offset
    for index in np.argsort(-ious, kind="stable"):
        if not settings.pred_iou_thresh or ious[index] > settings.pred_iou_thresh:
            full = full_size(logits[index], size)
            with np.errstate(invalid="ignore"):
                stability = (full > offset).sum() / (full > -offset).sum()
            if not settings.stability_score_thresh or stability >= settings.stability_score_thresh:
                passed.append((full > 0, ious[index], stability))
    return [passed[i] for i in nms([box(mask) for mask, *_ in passed], settings.box_nms_thresh)]


def clean(mask, least):
    """The cleaned mask, or None if regions tie for the largest."""

    def sizes(pixels):
        labels, _ = ndimage.label(pixels, np.ones((3, 3)))
        return np.bincount(labels.ravel())[labels] * pixels

    mask = mask | (sizes(~mask) < least)
    size = sizes(mask)
    result = mask & (size >= min(least, size.max()))
    return None if size.max() < min(least, result.sum()) else result
