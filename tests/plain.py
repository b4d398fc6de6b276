"""SAM and its mask filter written the slow, obvious way, to hold the fast ones against."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.special import erf, expit, softmax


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

    def embed_mask(self, logits):
        x, name = logits[:, :, None], "prompt_encoder.mask_downscaling"
        for index in (0, 3):
            x = x.reshape(len(x) // 2, 2, len(x) // 2, 2, -1)
            x = np.tensordot(x, self.w[f"{name}.{index}.weight"], [(4, 1, 3), (1, 2, 3)])
            x = gelu(self.norm(x + self.w[f"{name}.{index}.bias"], f"{name}.{index + 1}", 1e-6))
        return self.pointwise(x, f"{name}.6").reshape(4096, 256)

    def pointwise(self, x, name):
        return x @ self.w[f"{name}.weight"][:, :, 0, 0].T + self.w[f"{name}.bias"]

    def decode(self, embedding, points, labels, mask=None, fine=None):
        """The four masks' logits and predicted IoUs. `fine` is SAM 2's two further features."""
        w = self.w
        learned = ["obj_score_token", "iou_token"] if fine else ["iou_token"]
        tokens = [w[f"mask_decoder.{name}.weight"] for name in [*learned, "mask_tokens"]]
        for point, label in zip(points, labels, strict=True):
            if label == -1:
                tokens.append(w["prompt_encoder.not_a_point_embed.weight"])
            else:
                kind = w[f"prompt_encoder.point_embeddings.{label}.weight"]
                tokens.append(self.position((np.array(point) + 0.5) / 1024) + kind)
        t = prompt = np.vstack(tokens)
        x = embedding + (
            w["prompt_encoder.no_mask_embed.weight"] if mask is None else self.embed_mask(mask)
        )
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
        added_1, added_0 = fine or (0, 0)
        x = self.upscale(x.reshape(64, 64, -1), f"{up}.0") + added_1
        x = gelu(self.upscale(gelu(self.norm(x, f"{up}.1", 1e-6)), f"{up}.3") + added_0)
        t = t[len(learned) - 1 :]
        logits = [x @ self.mlp(t[1 + i], f"output_hypernetworks_mlps.{i}") for i in range(4)]
        iou = self.mlp(t[0], "iou_prediction_head")
        return np.array(logits), expit(iou) if fine else iou


class Sam2(Sam):
    """With the stages of the tiny model."""

    def encode(self, planes):
        """The embedding, and the features at 128x128 and 256x256."""
        w, trunk = self.w, "image_encoder.trunk"
        image = (planes.transpose(1, 2, 0) - [123.675, 116.28, 103.53]) / [58.395, 57.12, 57.375]
        patches = sliding_window_view(np.pad(image, [(3, 3), (3, 3), (0, 0)]), (7, 7), (0, 1))
        x = np.tensordot(
            patches[::4, ::4], w[f"{trunk}.patch_embed.proj.weight"], [(2, 3, 4), (1, 2, 3)]
        )
        position = bicubic(7, 256) @ w[f"{trunk}.pos_embed"][0] @ bicubic(7, 256).T
        position = position + np.tile(w[f"{trunk}.pos_embed_window"][0], (32, 32))
        x = x + w[f"{trunk}.patch_embed.proj.bias"] + position.transpose(1, 2, 0)
        levels = {}
        for index, span in enumerate([8, 8, 4, 4, 14, 64, 14, 64, 14, 64, 14, 7]):
            x = self.block(x, f"{trunk}.blocks.{index}", span)
            levels[len(x)] = x
        top, middle, fine_1, fine_0 = (
            self.pointwise(levels[32 << i], f"image_encoder.neck.convs.{i}.conv") for i in range(4)
        )
        embedding = middle + top.repeat(2, axis=0).repeat(2, axis=1) + w["no_mem_embed"]
        fine = (
            self.pointwise(fine_1, "mask_decoder.conv_s1"),
            self.pointwise(fine_0, "mask_decoder.conv_s0"),
        )
        return embedding.reshape(4096, 256), fine

    def block(self, x, name, span):
        def pool(x):
            *outer, side, _, width = x.shape
            return x.reshape(*outer, side // 2, 2, side // 2, 2, width).max(axis=(-4, -2))

        y, pools = self.norm(x, f"{name}.norm1", 1e-6), f"{name}.proj.weight" in self.w
        x = pool(self.linear(y, f"{name}.proj")) if pools else x
        y = np.pad(y, [(0, -len(y) % span)] * 2 + [(0, 0)])
        across = len(y) // span
        y = y.reshape(across, span, across, span, -1).swapaxes(1, 2)
        q, k, v = np.split(self.linear(y, f"{name}.attn.qkv"), 3, axis=-1)
        q = pool(q) if pools else q
        side = q.shape[2]
        q, k, v = (
            p.reshape(across**2, -1, x.shape[2] // 8, 8).swapaxes(1, 2).astype("f")
            for p in (q, k, v)
        )
        y = (softmax(q @ k.swapaxes(2, 3) / np.float32(8**0.5), axis=3) @ v).swapaxes(1, 2)
        y = (
            y.reshape(across, across, side, side, -1)
            .swapaxes(1, 2)
            .reshape(across * side, across * side, -1)
        )
        x = x + self.linear(y[: len(x), : len(x)], f"{name}.attn.proj")
        hidden = gelu(self.linear(self.norm(x, f"{name}.norm2", 1e-6), f"{name}.mlp.lin1"))
        return x + self.linear(hidden, f"{name}.mlp.lin2")


def bicubic(source, target):
    """[target, source], with PyTorch's kernel."""
    position, weights = (
        (np.arange(target) + 0.5) * source / target - 0.5,
        np.zeros((target, source)),
    )
    for step in range(-1, 3):
        tap = np.floor(position).astype(int) + step
        d = np.abs(position - tap)
        share = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
        np.add.at(weights, (np.arange(target), tap.clip(0, source - 1)), share)
    return weights


def resize(x, size):
    for length in size:
        position = np.clip((np.arange(length) + 0.5) * len(x) / length - 0.5, 0, len(x) - 1)
        low = position.astype(int)
        share = (position - low)[:, None]
        x = (x[low] * (1 - share) + x[np.minimum(low + 1, len(x) - 1)] * share).T
    return x


def full_size(logits, size, stretched=False):
    if stretched:
        return resize(logits, size)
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


def filter_masks(logits, ious, size, settings, stretched):
    """(pixels, predicted IoU, stability) of the masks that survive, best first."""
    passed, offset = [], settings.stability_score_offset
    for index in np.argsort(-ious, kind="stable"):
        if not settings.pred_iou_thresh or ious[index] > settings.pred_iou_thresh:
            full = full_size(logits[index], size, stretched)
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
