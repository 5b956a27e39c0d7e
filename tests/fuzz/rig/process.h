/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a program can do to its own QPs, as the input directs. */
#ifndef QPRNIC_RIG_PROCESS_H
#define QPRNIC_RIG_PROCESS_H

#include "rig/input.h"
#include "rig/scene.h"

/* Any kind but the neighbour's. */
/* A small scene. The three low bits choose RoCE, and with it paging and XRC. */
struct scene_options process_scene(uint8_t choice);
enum scene_qp_kind process_pick(const struct scene *scene, struct input *input);

/* Gives each QP a first receive. */
void process_start(struct scene *scene);

/* Posts a send or a receive, which may be nonsense, or polls, or lets the adapters work. */
void process_act(struct scene *scene, struct input *input);

#endif
