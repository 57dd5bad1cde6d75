<mujoco>
  <asset>
    <mesh name="wedge" vertex="0 0 0  .3 0 0  0 .3 0  0 0 .3"/>
    <hfield name="hill" nrow="2" ncol="3" size=".5 .4 .2 .1" elevation="0 1 0 0 .5 0"/>
    <material name="jade" rgba="0 .5 .25 1"/>
  </asset>
  <worldbody>
    <light pos="0 -1 3"/>
    <geom name="floor" type="plane" size="0 0 1"/>
    <geom name="hill" type="hfield" hfield="hill" pos="0 1.2 0"/>
    <geom name="hidden" type="sphere" size=".1" group="3"/>
    <site name="goal" type="box" size=".1 .05 .02" pos="0 -.7 .1" rgba="1 0 0 .5"/>
    <body name="ball" pos="-1.25 0 .4"><freejoint/><geom type="sphere" size=".15" material="jade"/></body>
    <body name="pill" pos="-.75 0 .4" euler="30 0 0"><freejoint/><geom type="capsule" size=".1 .2"/></body>
    <body name="egg" pos="-.25 0 .4"><freejoint/><geom type="ellipsoid" size=".1 .15 .2"/></body>
    <body name="can" pos=".25 0 .4" euler="0 40 0"><freejoint/><geom type="cylinder" size=".1 .2"/></body>
    <body name="brick" pos=".75 0 .4" euler="10 20 30"><freejoint/><geom type="box" size=".1 .15 .2"/></body>
    <body name="wedge" pos="1.25 0 .4"><freejoint/><geom type="mesh" mesh="wedge"/></body>
  </worldbody>
</mujoco>
